"""regulax measures which regularizers help a model on a data set.

Names are imported on first use, so that `regulax --help` and reports never wait for JAX.
"""

import importlib
from typing import Any

_HOMES = {
    "classifier": "Classifier load",
    "data": "Data",
    "errors": "InputError",
    "execution.api": "estimate run",
    "regularizers.arguments": "Batch Decision Pass Task Weights",
    "regularizers.base": "Regularizer",
    "regularizers.normalization": "Normalization",
    "regularizers.placement": "SiteRegularizer",
    "regularizers.selection": "WeightRegularizer",
    "report": "Results read",
    "sites": "Site site",
    "study.arms": "Arm",
    "study.designs": "add_one factorial leave_one_out sweep",
    "study.optimizers": "SGD Adam Optax Optimizer",
    "study.ranges": "Choice LogUniform Uniform",
    "study.schedules": "Constant Exponential InverseTime Schedule StepDecay WarmupCosine",
    "study.study": "Study",
    "study.training": "Measure Training",
    "study.values": "hyper",
    "training.evaluation": "Trained",
    "training.steps": "Steps",
}
_MODULES = {name: module for module, names in _HOMES.items() for name in names.split()}


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return getattr(importlib.import_module(f"regulax.{_MODULES[name]}"), name)
    if name in ("models", "testing"):
        return importlib.import_module(f"regulax.{name}")
    if name == "__version__":
        return importlib.import_module("importlib.metadata").version("regulax")
    if name == "__all__":
        return sorted([*_MODULES, *_methods(), "models"])
    if name[0].isupper() and name in (methods := _methods()):
        return methods[name]
    raise AttributeError(f"module 'regulax' has no attribute {name!r}", name=name)


def __dir__() -> list[str]:
    return __getattr__("__all__")


def _methods() -> dict[str, type]:
    from regulax.regularizers.catalogue import catalogue

    return {cls.__name__: cls for cls in catalogue().values()}
