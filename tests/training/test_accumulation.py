"""A batch that is taken in slices."""

import jax
import numpy as np
import pytest
import tiny

import regulax as rx
from regulax.platforms import jit

X, Y = tiny.blobs(24)


def stepped(methods, accumulate, x=X, model=tiny.MODEL):
    training = rx.Training(rx.SGD(0.1, 0.9), 2, 12, accumulate=accumulate, standardize="none")
    steps = rx.Steps(model, methods, x, Y, training)
    state, log = steps.step(steps.init(), range(12))
    return steps, state, log


@pytest.mark.parametrize("method", [rx.L2(0.1), rx.SAM(), rx.EarlyLearning(), rx.EMA()], ids=repr)
def test_the_update_is_that_of_the_whole_batch(method):
    whole, sliced = (stepped([method, rx.LabelSmoothing()], slices)[1:] for slices in (1, 3))
    tiny.assert_close(sliced, whole)


def test_batch_norm_sees_one_slice_at_a_time():
    steps, state, log = stepped([rx.BatchNorm()], 3)
    first = steps.init().params["dense1"]
    slices = [X[n:12:3] @ first["kernel"] for n in range(3)]
    mean = 0
    for count, own in enumerate(slices):
        mean = (kept := count / (count + 9)) * mean + (1 - kept) * own.mean(0)
    tiny.assert_close(state.batch_stats["dense1_preactivation"]["norm"]["mean"], mean)
    hidden = np.concatenate([(h - h.mean(0)) / np.sqrt(h.var(0) + 1e-3) for h in slices]).clip(0)
    chances = jax.nn.log_softmax(hidden @ steps.init().params["logits"]["kernel"])
    labels = np.concatenate([Y[n:12:3] for n in range(3)])
    tiny.assert_close(log.objective, -chances[np.arange(12), labels].mean())


def test_each_slice_has_draws_of_its_own():
    class Distinct(rx.Regularizer):
        def to_log(self, params, output):
            return {"logits": (output.logits[:, None, 0] == output.logits[:, 0]).sum()}

    log = stepped([rx.InputNoise(), Distinct()], 4, np.ones_like(X), rx.models.MLP(()))[2]
    assert log.scalars["distinct/logits"] == 12


def test_slices_take_a_fraction_of_the_memory():
    def scratch(slices):
        training = rx.Training(rx.SGD(), 1, 64, accumulate=slices)
        program = rx.Steps(
            rx.models.CNN(), [], np.zeros((3, 32, 32, 1)), range(3), training
        ).program
        compiled = jit(program.step).lower(*program.step_arguments).compile()
        return compiled.memory_analysis().temp_size_in_bytes

    assert scratch(4) < 0.5 * scratch(1)


def test_a_batch_must_divide_and_a_small_split_need_not(tmp_path, no_figures):
    with pytest.raises(rx.InputError, match="equal slices"):
        rx.Training(batch_size=10, accumulate=4)
    study = tiny.study(training=tiny.training(batch_size=256, accumulate=16), seeds=1)
    assert not tiny.run(study, tmp_path).failures
    ghosts = tiny.study({"a": rx.GhostBatchNorm(size=8)}, training=tiny.training(accumulate=4))
    with pytest.raises(rx.InputError, match="A batch of 4"):
        tiny.run(ghosts, tmp_path)
