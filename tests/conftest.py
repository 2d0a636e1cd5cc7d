import os

import pytest
from hypothesis import settings

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("quick")

os.environ["KERAS_BACKEND"] = "jax"
# Tests compare with NumPy, which a GPU's default products are too coarse for.
os.environ["JAX_DEFAULT_MATMUL_PRECISION"] = "highest"
os.environ["NO_GCE_CHECK"] = "true"


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    """Tests neither read nor fill the user's cache."""
    os.environ["REGULAX_CACHE"] = str(tmp_path_factory.mktemp("cache"))
    os.environ.pop("REGULAX_DATA", None)


@pytest.fixture(scope="session", autouse=True)
def compiled_once(private_cache):
    """Many tests compile the same tiny programs."""
    from regulax.devices.engine import use_cache

    use_cache()


@pytest.fixture
def no_figures(monkeypatch):
    """Drawing takes longer than training a tiny study, and has tests of its own."""
    from regulax.report import figures

    monkeypatch.setattr(figures, "draw", lambda *_: [])
