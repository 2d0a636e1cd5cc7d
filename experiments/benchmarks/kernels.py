"""A step with the CPU's own kernels, with the plain ones, and with a GPU's deterministic ones.

python experiments/benchmarks/kernels.py
"""

import functools
import itertools
import timeit

import jax
import numpy as np

import regulax as rx
from regulax.platforms import tactics, traced_for

NETS = {
    "SceneCNN": (rx.models.SceneCNN(), [], (28, 28, 1)),
    "CNN with batch norm": (rx.models.CNN(), [rx.BatchNorm()], (48, 48, 3)),
    "ResNet20": (rx.models.ResNet20(), [], (32, 32, 3)),
}
ON_CPU = jax.default_backend() == "cpu"
FORMS = {"own": ("cpu", {}), "plain": ("gpu", {})}
FORMS |= {} if ON_CPU else {"deterministic": ("gpu", {"xla_gpu_deterministic_ops": True})}
PACKS, STEPS = ((1,), 2) if ON_CPU else ((1, 8), 20)


def lowered(net, pack, form):
    (model, methods, shape), (platform, options) = NETS[net], FORMS[form]
    x, y = np.random.default_rng(0).random((32, *shape), "f4"), np.arange(32, dtype="i4") % 10
    with traced_for(platform):
        steps = rx.Steps(model, methods, x, y)

        def run(state, x):
            def one(state, _):
                return steps.program.step(state, steps.values, x, y)[0], None

            return jax.lax.scan(one, state, length=STEPS, unroll=ON_CPU)[0]

        packed = (pack,) * (pack > 1)
        state = jax.tree.map(
            lambda s: np.full(packed + s.shape, 0.01, s.dtype), steps.program.state
        )
        arguments = jax.device_put((state, np.broadcast_to(x, packed + x.shape)))
        found = jax.jit(jax.vmap(run) if packed else run).lower(*arguments)
    return found, tactics().compiler_options | options, arguments


if __name__ == "__main__":
    print(f"On {jax.devices()[0].device_kind}: seconds to compile, and ms a step at batch 32")
    for pack, net, form in itertools.product(PACKS, NETS, FORMS):
        program, options, given = lowered(net, pack, form)
        began, run = timeit.default_timer(), program.compile(options)
        compiling = timeit.default_timer() - began
        work = functools.partial(lambda run, given: jax.block_until_ready(run(*given)), run, given)
        step = 1000 * np.median(timeit.repeat(work, number=1, repeat=8)[1:]) / STEPS
        print(net, pack, form, f"{compiling:.1f}", f"{step:.2f}", sep="\t", flush=True)
