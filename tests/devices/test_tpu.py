"""Every program can be lowered for a TPU. That compiles nothing, and so needs none."""

import jax
import programs
import pytest

from regulax.devices.mesh import Devices

QUICK = ("dropout", "ema", "rand_augment", "CNN")
CASES = [(programs.of_method, name) for name in programs.METHODS]
CASES += [(programs.of_model, name) for name in programs.MODELS]


@pytest.mark.parametrize(
    ("build", "name"),
    [pytest.param(*c, id=c[1], marks=() if c[1] in QUICK else pytest.mark.slow) for c in CASES],
)
def test_a_pack_lowers_for_a_tpu(build, name, tmp_path):
    devices, steps = Devices((1, 1)), build(name, tmp_path)
    devices.platform = "tpu"
    for form in programs.FORMS[1 : 3 if name == "CNN" else 2]:
        for function, arguments in programs.needs(steps, form, devices, tmp_path):
            text = jax.export.export(function, platforms=["tpu"])(*arguments).mlir_module()
            assert "callback" not in text  # a TPU would wait for the host
