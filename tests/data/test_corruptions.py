import colorsys
import io

import numpy as np
import pytest
from hypothesis import given, strategies as st
from PIL import Image
from scipy import ndimage

from regulax.data.corruptions import KINDS, SEVERITIES, corrupted

IMAGES = np.random.default_rng(0).integers(0, 256, (3, 20, 20, 3), np.uint8)
GREY = np.full((40, 32, 32, 3), 0.5, np.float32)


def damaged(images, kind, severity, seed=0):
    white = 255 if images.dtype == np.uint8 else 1
    return corrupted(images, white, kind, severity, np.random.default_rng(seed))


@pytest.mark.parametrize("kind", KINDS)
@given(st.integers(1, 9), st.integers(1, 9), st.integers(1, 5), st.sampled_from(["u1", "f4"]))
def test_any_image_keeps_its_form_and_range(kind, height, width, channels, dtype):
    white = 255 if dtype == "u1" else 1
    images = (white * np.random.default_rng(0).random((2, height, width, channels))).astype(dtype)
    found = damaged(images, kind, 5)
    assert (found.shape, found.dtype) == (images.shape, images.dtype)
    assert 0 <= found.min() <= found.max() <= white
    assert (found == damaged(images, kind, 5)).all()


@pytest.mark.parametrize("kind", KINDS)
def test_the_last_severity_is_worse_than_the_first(kind):
    smooth = ndimage.gaussian_filter(IMAGES, (0, 1, 1, 0))
    harm = [np.square(damaged(smooth, kind, s) - smooth.astype(float)).mean() for s in SEVERITIES]
    assert 0 < harm[0] < harm[2] < harm[4]


def test_noise_has_the_published_size():
    assert damaged(GREY, "gaussian_noise", 3).std() == pytest.approx(0.08, 0.01)
    assert damaged(GREY, "shot_noise", 3).var() == pytest.approx(0.5 / 100, 0.02)
    hit = damaged(GREY, "impulse_noise", 4)
    assert [(hit < 0.1).mean(), (hit > 0.9).mean()] == pytest.approx([0.025, 0.025], 0.05)


def test_brightness_raises_the_value_of_hsv():
    def brighter(pixel):
        hue, saturation, value = colorsys.rgb_to_hsv(*pixel)
        return colorsys.hsv_to_rgb(hue, saturation, min(value + 0.2, 1))

    images = np.float32(IMAGES[:1] / 255)
    images[0, 0, 0] = 0
    expected = np.apply_along_axis(brighter, -1, images)
    np.testing.assert_allclose(damaged(images, "brightness", 4), expected, atol=1e-5)


def test_contrast_shrinks_each_channel_about_its_mean():
    images = np.float32(IMAGES / 255)
    found = damaged(images, "contrast", 2)
    np.testing.assert_allclose(found.mean((1, 2)), images.mean((1, 2)), atol=1e-5)
    np.testing.assert_allclose(found.std((1, 2)), images.std((1, 2)) / 2, atol=1e-5)


def test_the_widest_blur_is_a_mean_of_nine_pixels():
    images = np.float32(IMAGES / 255)
    expected = ndimage.uniform_filter(images, (1, 3, 3, 1), mode="mirror")
    np.testing.assert_allclose(damaged(images, "defocus_blur", 5), expected, atol=1e-5)


def test_jpeg_and_pixelation_are_pillow_s():
    image = Image.fromarray(IMAGES[0])
    image.save(file := io.BytesIO(), "JPEG", quality=40)
    assert (damaged(IMAGES, "jpeg", 5)[0] == np.asarray(Image.open(file))).all()
    coarse = image.resize((15, 15), Image.BOX).resize((20, 20), Image.BOX)
    assert (damaged(IMAGES, "pixelate", 4)[0] == np.asarray(coarse)).all()
