"""All that an accelerator compiles, for every method and every model."""

import made_up
import numpy as np

import regulax as rx
from regulax.data import Part
from regulax.devices.compiled import Compiled
from regulax.devices.engine import Engine
from regulax.devices.forms import Form
from regulax.devices.mesh import Feed
from regulax.platforms import traced_for
from regulax.regularizers.catalogue import catalogue
from regulax.training.program import Program
from regulax.training.run import Run

METHODS = [name for name, cls in catalogue().items() if not cls.has("stopping")]
MODELS = rx.models.__all__
FORMS = Form(1), Form(8), Form(8, patches=True)
_X, _Y = np.zeros((32, 32, 32, 3), "f4"), np.arange(32, dtype="i4") % 2


def of_method(name, folder):
    """On the smallest model that has a place for it."""
    methods = [cls() for cls in (catalogue()[name], *catalogue()[name].requires)]
    try:
        return _steps(rx.models.CNN(channels=(8,), hidden=8), methods)
    except rx.InputError:
        return _steps(rx.models.WideResNet(10, 1), methods)


def of_model(name, folder, precision="bfloat16"):
    given = [made_up.weights(folder / "weights"), "all"] if name == "Pretrained" else []
    return _steps(getattr(rx.models, name)(*given), [], precision=precision)


def needs(steps, form, devices, folder):
    blueprint, task = steps.program.blueprint, steps.program.blueprint.task
    np.save(folder / "inputs.npy", _X)
    part = Part(np.arange(len(_Y)), _Y)
    run = Run(blueprint, steps.values, (), "fixed", 1, 8, part, part, part.rows, task.metrics[0])
    how = steps.program.tactics._replace(patches=form.patches)
    compiled = Compiled(
        Program(blueprint, run.values, run.metrics, how), form.size, "auto", devices
    )
    feed = Feed(folder / "inputs.npy", devices, stream=False)
    return Engine(compiled, feed, [run], [run.values]).needs()


def _steps(model, methods, **training):
    with traced_for("gpu"):
        return rx.Steps(model, methods, _X, _Y, rx.Training(batch_size=16, **training))
