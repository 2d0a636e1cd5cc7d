"""How a study is carried out."""

from pathlib import Path
from typing import Literal

from regulax.config.base import Config, hyper
from regulax.errors import InputError


class Options(Config):
    """The keyword arguments of `rx.run`; docs/running.md explains each."""

    workers: int | None = hyper(None, at_least=0, at_most=1024)
    threads: int = hyper(1, at_least=1, at_most=1024)
    strategy: Literal["auto", "steps", "scan", "pack"] = "auto"
    pack_size: int | None = hyper(None, at_least=1)
    mesh: tuple[int, int] | None = hyper(None, at_least=1)
    stream: bool | None = None
    checkpoint_seconds: float = hyper(300.0, at_least=0)
    keep: Literal["best", "all", "none"] = "best"
    shard: tuple[int, int] | None = hyper(None, at_least=0)
    distributed: bool = False
    test: bool = True
    values: Path | None = None
    progress: bool = True

    def validate(self) -> None:
        if self.shard and self.shard[0] >= self.shard[1]:
            raise InputError("A shard is I/N, with I from 0 to N - 1.")
        if self.mesh and self.mesh[0] > 1 and self.strategy in ("steps", "scan"):
            raise InputError("A mesh with several devices for runs needs the strategy 'pack'.")
        if self.distributed and (self.shard or self.workers):
            raise InputError(
                "A distributed study is one process per host: drop shards and workers."
            )
