"""`rx.run` and `rx.estimate`."""

import dataclasses
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from regulax import report
from regulax.errors import InputError, unknown
from regulax.execution import hosts
from regulax.execution.estimate import Estimate
from regulax.execution.follower import follow
from regulax.execution.options import Options
from regulax.execution.session import output_folder, session
from regulax.study.study import Study


def run(study: Study, out: str | Path | None = None, **options: Any) -> report.Results:
    """Train what is missing from `out` (by default runs/<name>), and write its table and report.

    The options, such as `workers=4` or `test=False`, are the fields of `Options`.
    """
    script = Path(sys.argv[0]).name if hasattr(sys.modules["__main__"], "__file__") else None
    command = f"python {script}" if script else "rx.run(study)"
    return execute(study, out, _options(study, options), command)


def estimate(study: Study, out: str | Path | None = None, **options: Any) -> Estimate:
    """Check a study and time a little of it. Nothing is written to `out`."""
    with session(study, out, _options(study, options)) as checked:
        return checked.estimate()


def execute(
    study: Study,
    out: str | Path | None,
    options: Options,
    command: str,
    announce: Callable[[Estimate], None] | None = None,
    trials_only: bool = False,
) -> report.Results:
    if options.distributed:
        hosts.join()
    if not hosts.is_leader():
        folder = output_folder(study, out)
        follow(study, folder, options)
        return report.read(folder.path)
    with session(study, out, options) as checked:
        if announce:
            announce(checked.estimate())
        return checked.run(command, trials_only)


def _options(study: Study, given: dict[str, Any]) -> Options:
    if not isinstance(study, Study):
        raise InputError(f"Expected an rx.Study, not {type(study).__name__}.")
    known = [field.name for field in dataclasses.fields(Options)]
    for name in set(given) - set(known):
        raise unknown("option", name, known)
    return Options(**given)
