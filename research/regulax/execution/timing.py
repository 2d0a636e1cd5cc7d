"""How long a pack will take, from timing a little of it."""

import time
import timeit
from collections.abc import Callable

from regulax.regularizers.base import Weights
from regulax.training.loop import Engine
from regulax.training.run import Run, pick

_SCORED = 512
_STEPS = 4


def measure_pack(runs: list[Run], engine: Engine, scans: bool) -> tuple[float, float]:
    """Seconds to compile, and seconds to train and score if nothing stops it early."""
    began, first = time.perf_counter(), runs[0]
    # A scan is compiled for its length, so that is what is timed.
    steps = min(first.steps_per_epoch, engine.chunk if scans else _STEPS)
    chunk = [pick(run.batches(0), slice(steps)) for run in runs]
    sample = [run.sample(run.train, min(_SCORED, len(first.train))) for run in runs]
    state = engine.init()

    def advance() -> None:
        nonlocal state
        state = engine.advance(state, next(engine.stage([chunk])))[0]

    def score() -> None:
        engine.logits(Weights(state.params, state.batch_stats), sample)

    advance()
    score()
    warm = time.perf_counter() - began
    advancing, scoring = _seconds(advance), _seconds(score)
    watched = sum(map(len, first.watched().values())) * -(-first.epochs // first.evaluate_every)
    scored = watched + len(first.train) + len(first.validation) + len(first.test or ())
    training = advancing / steps * first.steps_per_epoch * first.epochs
    return max(0.0, warm - advancing - scoring), training + scoring / len(sample[0]) * scored


def _seconds(work: Callable[[], None]) -> float:
    """The quicker of two, since anything else on the machine only adds time."""
    return min(timeit.repeat(work, number=1, repeat=2))
