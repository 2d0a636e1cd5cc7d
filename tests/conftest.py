import contextlib
import functools
import gc
import importlib.metadata
import os
import uuid

import pytest
import servers
from hypothesis import settings

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("quick")

os.environ["KERAS_BACKEND"] = "jax"
# Tests compare with NumPy, which a GPU's default products are too coarse for.
os.environ["JAX_DEFAULT_MATMUL_PRECISION"] = "highest"
# No test may find a user's cloud account, or ask a metadata server for one.
for name in [name for name in os.environ if name.startswith(("AWS_", "GOOGLE_", "FSSPEC_"))]:
    del os.environ[name]
os.environ |= servers.OFFLINE

# Programs here are tiny and run for a few steps, so optimizing them costs far more than it saves.
CHEAP = [
    "--xla_backend_optimization_level=0",
    "--xla_llvm_disable_expensive_passes=true",
    "--xla_cpu_parallel_codegen_split_count=1",
]
if importlib.metadata.version("jaxlib") == "0.10.2":  # 0.12 lacks it, and aborts at unknown flags
    CHEAP.append("--xla_cpu_use_fusion_emitters=false")
GIVEN = [flag for flag in os.environ.get("XLA_FLAGS", "").split() if flag not in CHEAP]
os.environ["XLA_FLAGS"] = " ".join(CHEAP + GIVEN)
# There is a pytest worker for each core already.
for name in ("PJRT_NPROC", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"):
    os.environ[name] = "1"

# Tracing makes millions of objects, and each full collection would visit every imported module.
gc.set_threshold(50_000, 20, 20)


def pytest_collection_finish():
    gc.freeze()


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    """Tests neither read nor fill the user's cache."""
    os.environ["REGULAX_CACHE"] = str(tmp_path_factory.mktemp("cache"))
    os.environ.pop("REGULAX_DATA", None)


@pytest.fixture(scope="session", autouse=True)
def compiled_once(tmp_path_factory):
    """Many tests compile the same programs. The workers of one command share a new cache.

    It has no size limit, under which JAX would look at every entry before it adds one.
    """
    import jax

    own = tmp_path_factory.getbasetemp()
    shared = own.parent if "PYTEST_XDIST_WORKER" in os.environ else own
    jax.config.update("jax_compilation_cache_dir", str(shared / "programs"))
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)


@pytest.fixture(scope="session")
def optimizing():
    """Environment variables with which a new process compiles as a user's does."""
    return {"XLA_FLAGS": " ".join(GIVEN)}


@pytest.fixture(scope="session")
def bucket_servers(tmp_path_factory):
    """Starts each at its first use."""
    with contextlib.ExitStack() as started:

        @functools.cache
        def server(scheme):
            if not servers.is_installed(scheme):
                pytest.skip("needs MinIO's server, as `minio` on the PATH")
            return started.enter_context(servers.Server(scheme, tmp_path_factory.mktemp(scheme)))

        yield server


@pytest.fixture(params=["gs", "s3"])
def bucket(request, bucket_servers):
    """A new prefix on a real server."""
    return bucket_servers(request.param).bucket / f"a test's {uuid.uuid4().hex[:8]}"


@pytest.fixture
def no_figures(monkeypatch):
    """Drawing takes longer than training a tiny study, and has tests of its own."""
    from regulax.report import figures

    monkeypatch.setattr(figures, "draw", lambda *_: [])
    monkeypatch.setattr(figures, "draw_across", lambda *_: [])
