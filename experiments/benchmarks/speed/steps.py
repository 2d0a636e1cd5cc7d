"""Milliseconds for one step of each convolutional net, in regulax and in PyTorch.

    python experiments/benchmarks/speed/steps.py PYTHON          # one core, float32
    python experiments/benchmarks/speed/steps.py PYTHON --gpu    # ResNet-18, bfloat16, batch 128

PYTHON has PyTorch. Both sides get the environment of a worker, use Adam, and take three turns.
"""

import os
import statistics
import subprocess
import sys
import time

# An input's height, width and channels, and the batch.
NETS = {
    "scene": (28, 28, 1, 32),
    "fruit": (20, 20, 3, 20),
    "cnn": (48, 48, 3, 32),
    "cnn_with_norm": (48, 48, 3, 32),
    "resnet20": (32, 32, 3, 32),
    "resnet18": (32, 32, 3, 32),
}
ON_GPU = "--gpu" in sys.argv
NETS = {"resnet18": (32, 32, 3, 128)} if ON_GPU else NETS
STEPS = 50 if ON_GPU else 1


def in_regulax(name, *shape, batch):
    import jax
    import numpy as np

    import regulax as rx
    from regulax.platforms import jit

    jax.config.update("jax_cpu_enable_async_dispatch", False)
    model, *methods = {
        "scene": (rx.models.SceneCNN(), rx.Dropout()),
        "fruit": (rx.models.FruitCNN(), rx.BatchNorm()),
        "cnn": (rx.models.CNN(),),
        "cnn_with_norm": (rx.models.CNN(), rx.BatchNorm()),
        "resnet20": (rx.models.ResNet20(),),
        "resnet18": (rx.models.ResNet18(),),
    }[name]
    x, y = np.random.default_rng(0).random((batch, *shape), "f4"), np.arange(batch, dtype="i4") % 10
    training = rx.Training(batch_size=batch, precision="bfloat16" if ON_GPU else "float32")
    steps = rx.Steps(model, methods, x, y, training)
    step, state = jit(steps.program.step, donate_argnums=0), steps.init()
    given = jax.device_put((steps.values, x, y))
    while True:
        for _ in range(STEPS):
            state, log = step(state, *given)
        yield jax.block_until_ready(log)


def in_torch(name, *shape, batch):
    import nets_torch
    import torch

    torch.set_flush_denormal(True)
    torch.backends.cudnn.benchmark = True
    device = "cuda" if ON_GPU else "cpu"
    model = getattr(nets_torch, name)().to(device, memory_format=torch.channels_last)
    x = torch.rand(batch, *shape, device=device).permute(0, 3, 1, 2)
    y = torch.arange(batch, device=device) % 10
    optimizer = torch.optim.Adam(model.parameters(), fused=True)
    while True:
        for _ in range(STEPS):
            optimizer.zero_grad()
            with torch.autocast(device, torch.bfloat16, enabled=ON_GPU):
                loss = torch.nn.functional.cross_entropy(model(x), y)
            loss.backward()
            optimizer.step()
        yield loss.item()


def time_all(side):
    for name, (*shape, batch) in NETS.items():
        steps, ends = side(name, *shape, batch=batch), []
        while len(ends) < 6 or ends[-1] - ends[0] < 1:
            next(steps)
            ends.append(time.perf_counter())
        print(1000 * statistics.median(map(float.__sub__, ends[1:], ends)) / STEPS)


def compare(peer):
    from regulax.execution.jobs import Options
    from regulax.execution.machine import survey

    variables = os.environ | survey(Options(), 1).workers[0]

    def timed(python, side):
        printed = subprocess.check_output([python, __file__, side, *sys.argv[2:]], env=variables)
        return [*map(float, printed.split())]

    turns = [(timed(sys.executable, "in_regulax"), timed(peer, "in_torch")) for _ in range(3)]
    print("| Net | regulax | PyTorch | Speed-up |\n|---|---|---|---|")
    for index, name in enumerate(NETS):
        ours, theirs = (statistics.median(turn[side][index] for turn in turns) for side in (0, 1))
        print(f"| {name} | {ours:.1f} | {theirs:.1f} | {theirs / ours:.2f} |")


if __name__ == "__main__":
    sides = {side.__name__: side for side in (in_regulax, in_torch)}
    time_all(sides[sys.argv[1]]) if sys.argv[1] in sides else compare(sys.argv[1])
