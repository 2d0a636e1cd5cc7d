import os
from pathlib import Path

import numpy as np
import pytest
from PIL import Image


@pytest.fixture(autouse=True)
def empty_cache(tmp_path_factory, monkeypatch):
    """Each new entry looks at all the others, so a shared cache would slow the later tests."""
    monkeypatch.setenv("REGULAX_CACHE", str(tmp_path_factory.mktemp("cache")))


@pytest.fixture
def pictures():
    """Makes distinct random images: pictures(5) or pictures(5, (8, 6, 3))."""
    stream = np.random.default_rng(0)
    return lambda count, shape=(6, 6): stream.integers(0, 256, (count, *shape), np.uint8)


@pytest.fixture
def save():
    def save(path, pixels, **options):
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels).save(path, **options)
        return path

    return save


@pytest.fixture
def folder(tmp_path, pictures, save):
    """Fills folders with images: folder("train/a", "train/b", each=5). Returns their root."""

    def fill(*names, each=5, shape=(6, 6), root=tmp_path / "set"):
        for name in names:
            for number, pixels in enumerate(pictures(each, shape)):
                save(root / name / f"{number}.png", pixels)
        return root

    return fill


@pytest.fixture
def real_data():
    if "REGULAX_TEST_DATA" not in os.environ:
        pytest.skip("REGULAX_TEST_DATA names no folder of real data")
    return Path(os.environ["REGULAX_TEST_DATA"])
