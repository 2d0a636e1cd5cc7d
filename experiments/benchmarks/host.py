"""What the host does for a pack on an accelerator, counted on whatever device is here.

    python experiments/benchmarks/host.py

Each study is one pack of an MLP on the digits, for 60 epochs, as on a device of 60 GiB. Host
seconds leave out the time within compiled programs.
"""

import collections
import tempfile
import time

import jax

import regulax as rx
from regulax.devices import engine, forms, loop
from regulax.devices.compiled import Need
from regulax.devices.engine import Engine
from regulax.devices.mesh import Devices
from regulax.execution import scoring
from regulax.execution.worker import Worker
from regulax.platforms import traced_for

calls, seconds = collections.Counter(), collections.Counter()


def watch(owner, name, waits=False):
    def watched(*arguments):
        began, result = time.perf_counter(), original(*arguments)
        if waits:
            jax.block_until_ready(result)
        calls[name] += 1
        is_watching = name == "evaluate" and len(arguments) == 3  # it has no temperatures
        seconds[(name, "in training") if is_watching else name] += time.perf_counter() - began
        return result

    original = getattr(owner, name)
    setattr(owner, name, watched)


def row(arms, seeds, *stopping):
    study = rx.Study(
        data=rx.Data("digits"),
        model=rx.models.MLP(hidden=(32,)),
        training=rx.Training(rx.Adam(), epochs=60),
        arms={"baseline": ()} | {f"l2 {n}": (rx.L2(0.1**n), *stopping) for n in range(1, arms)},
        seeds=seeds,
    )
    calls.clear()
    seconds.clear()
    with tempfile.TemporaryDirectory() as out, traced_for("gpu"):
        rx.run(study, out, workers=0, keep="none", progress=False)
    training = seconds["train"] - seconds["advance"] - seconds["evaluate", "in training"]
    runs = f"{arms * seeds}{', with early stopping' * len(stopping)}"
    counted = runs, calls["train"], calls["compile"], calls["per_run"], calls["fetch"]
    after = seconds["score"] + seconds["_record"]
    return f"| {' | '.join(map(str, counted))} | {training:.2f} | {after:.2f} |"


if __name__ == "__main__":
    forms.fastest = lambda *_: [forms.Form(64, step_seconds=1e-4, compile_seconds=5)]
    engine.device_memory = lambda: 60 * 2**30
    for watched in (
        *((Need, "compile"), (Devices, "per_run"), (Devices, "fetch"), (loop, "train")),
        *((Engine, "advance", True), (Engine, "evaluate", True)),
        *((scoring, "score"), (Worker, "_record")),
    ):
        watch(*watched)
    rule = rx.EarlyStopping(patience=60)
    row(2, 1, rule)  # a process compiles some small things once
    print("| Runs | Packs | Compiled | Sent | Fetched | Host, training | Scores and records |")
    print("|---" * 7 + "|", *(row(arms, 4) for arms in (2, 4, 16)), row(16, 4, rule), sep="\n")
