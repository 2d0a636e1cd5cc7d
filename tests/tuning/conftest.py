import pytest


@pytest.fixture(autouse=True)
def without_figures(no_figures):
    """No test here looks at one."""
