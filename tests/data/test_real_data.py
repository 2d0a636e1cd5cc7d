"""Against known facts about public data sets, in the folder that REGULAX_TEST_DATA names."""

import numpy as np
import pytest

from regulax.data import Data, load, read_images, standardization
from regulax.data.decoding import decode

pytestmark = pytest.mark.slow


@pytest.mark.parametrize(
    ("name", "size", "mean", "deviation"),
    [
        ("mnist", 60000, [0.1307], [0.3081]),
        ("fashion_mnist", 60000, [0.2860], [0.3530]),
        ("cifar10", 50000, [0.4914, 0.4822, 0.4465], [0.2470, 0.2435, 0.2616]),
    ],
)
def test_well_known_statistics(real_data, name, size, mean, deviation):
    dataset = load(Data(real_data / name))
    assert len(dataset.labels) == size + 10000
    found = standardization(dataset, np.arange(size))
    np.testing.assert_allclose(found, [mean, deviation], atol=1e-4)


def test_the_copies_in_scene15(real_data):
    dataset = load(Data(real_data / "scene15", image_size=28))
    assert (len(dataset.findings.copies), dataset.left_out.sum()) == (18, 11)
    assert "Labels conflict in 1 set of identical examples." in dataset.notes
    assert dataset.copied.sum() == 5


def test_fruits360(real_data):
    counts = load(Data(real_data / "fruits360"), max_side=32).counts
    assert [(len(c), sum(c.values())) for c in counts.values()] == [(23, 11397), (23, 3829)]


def test_image_variety(real_data):
    root = real_data / "image-variety"
    files, inputs = read_images([root], load(Data(root, image_size=32)).preprocessing)
    images = {file.name: row / 65535 for file, row in zip(files, inputs, strict=True)}
    alike = [(f"Landscape_{n}.jpg", "Landscape_1.jpg") for n in range(9)]
    alike += [(f"video-001{m}.jpeg", f"video-001{m}.png") for m in ("", ".cmyk", ".rgb")]
    for name, reference in alike:
        assert abs(images[name] - images[reference]).mean() < 0.02, name
    for interlaced in (root / "pngsuite").glob("basi*.png"):
        plain = interlaced.with_name(interlaced.name.replace("basi", "basn"))
        np.testing.assert_array_equal(decode(str(interlaced)), decode(str(plain)))
