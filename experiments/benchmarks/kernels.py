"""A step with the CPU's own kernels, with the plain ones, and with a GPU's deterministic ones.

python experiments/benchmarks/kernels.py
"""

import itertools
import timeit
from concurrent.futures import ThreadPoolExecutor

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
PACKS, STEPS = ((1,), 2) if ON_CPU else ((1, 16), 20)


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
    cases = {case: lowered(*case) for case in itertools.product(NETS, PACKS, FORMS)}
    with ThreadPoolExecutor() as threads:
        compiled = [*threads.map(lambda own: own[0].compile(own[1]), cases.values())]
    print(f"Milliseconds a step at batch 32, on {jax.devices()[0].device_kind}")
    for (case, (*_, given)), run in zip(cases.items(), compiled, strict=True):
        seconds = timeit.repeat(
            lambda f=run, a=given: jax.block_until_ready(f(*a)), number=1, repeat=8
        )
        print(*case, f"{1000 * np.median(seconds[1:]) / STEPS:.2f}", sep="\t")
