"""regulax measures which regularizers help a model on a data set.

`__init__.pyi` lists the public names. Each is imported on first use, so that `regulax --help` and
reports never wait for JAX.
"""

import importlib
from typing import Any

import lazy_loader

_listed, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return importlib.import_module("importlib.metadata").version(__name__)
    return _listed(name)
