"""Work spread over threads, with its results in order and few of them held at once."""

import os
from collections import deque
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

from rich.console import Console
from rich.progress import Progress

Result = TypeVar("Result")

LARGE = 2**16  # bytes of an array, from which its work is mostly done outside Python
# Each thread holds one original, so this bounds the memory that large photos take.
_MAX_THREADS = 8


def each(
    function: Callable[[Any], Result],
    items: Sequence[Any],
    label: str,
    parallel: bool = True,
    together: int = 1,
) -> Generator[Result, None, None]:
    """Like `map`. A thread takes up to `together` items at once. A terminal shows any `label`."""
    threads = min(_MAX_THREADS, _cores()) if parallel else 1
    step = min(together, len(items) // (8 * threads) + 1)
    console = Console(stderr=True)
    bar = Progress(console=console, transient=True, disable=not (label and console.is_terminal))
    pool, begun = ThreadPoolExecutor(threads), deque[Future[list[Result]]]()
    with bar:
        task = bar.add_task(label, total=len(items))
        try:
            for start in range(0, len(items), step):
                results = map(function, items[start : start + step])
                if threads == 1:
                    yield from results
                else:
                    begun.append(pool.submit(list, results))
                    yield from begun.popleft().result() if len(begun) > 2 * threads else ()
                bar.advance(task, step)
            while begun:
                yield from begun.popleft().result()
        finally:
            pool.shutdown(cancel_futures=True)


def _cores() -> int:
    """A cluster's job may use only some of its machine's."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
