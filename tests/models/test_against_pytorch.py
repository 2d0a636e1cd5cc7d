"""The published models, which these tests download.

They need torch, transformers and timm, here or in the Python that $REGULAX_TEST_TORCH names.
"""

import importlib.util
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from sklearn.datasets import load_sample_images

import regulax as rx
from regulax.models import published
from regulax.platforms import jit

PYTHON = os.environ.get("REGULAX_TEST_TORCH") or (
    importlib.util.find_spec("timm") and sys.executable
)


@pytest.mark.slow
@pytest.mark.skipif(not PYTHON, reason="needs torch, transformers and timm")
@pytest.mark.parametrize("source", published.CHECKED)
def test_features_match_at_two_sizes(source, tmp_path):
    photos = np.stack(load_sample_images().images) / np.float32(255)
    sizes = {"a": photos[:, 100:324, 200:424], "b": photos[:, :400:4, :600:4]}
    for name, images in sizes.items():
        np.save(tmp_path / name, images)
    script = Path(__file__).with_name("torch_features.py")
    subprocess.run([PYTHON, script, source, *tmp_path.glob("*.npy")], check=True)
    model = rx.models.Pretrained(source).pinned()
    for name, images in sizes.items():
        ours, theirs = (
            jit(model.stem)(model.variables_of("frozen"), images),
            np.load(tmp_path / f"{name}-features.npy"),
        )
        print(source, images.shape[1:3], abs(ours - theirs).max())
        np.testing.assert_allclose(ours, theirs, rtol=0, atol=1e-3)
