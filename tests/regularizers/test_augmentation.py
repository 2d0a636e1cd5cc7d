import jax
import jax.numpy as jnp
import numpy as np
import pytest
import tiny
from hypothesis import given, strategies as st
from PIL import Image, ImageEnhance, ImageOps
from scipy import ndimage, stats

import regulax as rx
from regulax.regularizers.colour import OPERATIONS
from regulax.regularizers.hooks import GENERATOR

KEY = jax.random.key(0, impl=GENERATOR)
RNG = np.random.default_rng(0)
IMAGE = np.float32(RNG.random((9, 12, 2)))
MODES = {
    "nearest": "nearest",
    "constant": "grid-constant",
    "reflect": "reflect",
    "wrap": "grid-wrap",
}
transform = jax.jit(rx.Affine.transform)


def copies(count, image=IMAGE):
    return rx.Batch(jnp.stack([image] * count), jnp.eye(count))


@pytest.mark.parametrize("fill", MODES)
@given(draws=st.lists(st.floats(-1, 1, width=32), min_size=6, max_size=6))
def test_affine_matches_scipy(fill, draws):
    method = rx.Affine(rotation=180, shift=0.9, zoom=0.5, shear=40, fill=fill, fill_value=0.3)
    turn, slant = np.deg2rad([180 * draws[0], 40 * draws[5]])
    rotate = np.array([[np.cos(turn), -np.sin(turn)], [np.sin(turn), np.cos(turn)]])
    shear = np.array([[1, -np.sin(slant)], [0, np.cos(slant)]])
    matrix = rotate @ shear @ np.diag(1 + 0.5 * np.array(draws[3:5]))
    centre = np.array([4, 5.5])
    offset = centre + rotate @ (0.9 * np.array(draws[1:3]) * (9, 12)) - matrix @ centre
    found = transform(method, IMAGE[None], np.float32(draws)[:, None])[0]
    for channel in range(2):
        options = {"order": 1, "mode": MODES[fill], "cval": 0.3}
        expected = ndimage.affine_transform(IMAGE[..., channel], matrix, offset, **options)
        tiny.assert_close(found[..., channel], expected, 3e-5)


def test_shifts_are_uniform_per_axis_and_come_alone():
    dot = np.zeros((21, 21, 1), "float32")
    dot[10, 10] = 1
    out = np.asarray(rx.Affine(shift=0.2).on_batch(copies(500, dot), KEY).inputs)[..., 0]
    moves = np.array([ndimage.center_of_mass(image) for image in out]) - 10
    tiny.assert_close(out.sum((1, 2)), np.ones(500))
    assert all(stats.kstest(axis, stats.uniform(-4.2, 8.4).cdf).pvalue > 0.01 for axis in moves.T)
    assert abs(np.corrcoef(moves.T)[0, 1]) < 0.15


def test_flips_are_drawn_per_example_and_axis():
    out = np.asarray(rx.Flip(vertical=True).on_batch(copies(400), KEY).inputs)
    forms = (IMAGE, IMAGE[::-1], IMAGE[:, ::-1], IMAGE[::-1, ::-1])
    counts = [(out == form).all((1, 2, 3)).sum() for form in forms]
    assert sum(counts) == 400 and min(counts) > 70
    mirrored = rx.Flip(probability=1).on_batch(copies(1), KEY).inputs[0]
    assert (mirrored == IMAGE[:, ::-1]).all()


@pytest.mark.parametrize("fill", ["constant", "reflect"])
def test_crop_gives_every_window_of_the_padded_image(fill):
    padded = np.pad(IMAGE, ((1, 1), (1, 1), (0, 0)), fill)
    windows = {padded[i : i + 9, j : j + 12].tobytes() for i in range(3) for j in range(3)}
    out = np.asarray(rx.Crop(1, fill).on_batch(copies(100), KEY).inputs)
    assert {image.tobytes() for image in out} == windows


def test_cutout_hides_one_square_under_the_mean():
    batch = copies(300, np.ones((8, 8, 2), "float32"))
    out = np.asarray(rx.Cutout(0.5).on_batch(batch, KEY, jnp.array([0.25, 0.5])).inputs)
    hidden = out[..., 0] != 1
    assert (out[hidden] == [0.25, 0.5]).all()
    assert all(one[ndimage.find_objects(1 * one)[0]].all() for one in hidden)
    assert (hidden.sum((1, 2)).min(), hidden.sum((1, 2)).max()) == (4, 16)


@pytest.mark.parametrize("method", [rx.Mixup(0.4), rx.CutMix(0.4)])
def test_mixed_targets_are_the_shares_of_the_pixels(method):
    batch = rx.Batch(jnp.eye(6)[:, None, None] * jnp.ones((8, 8, 1)), jnp.eye(6))
    mixed = jax.vmap(method.on_batch, (None, 0))(batch, jax.random.split(KEY, 400))
    tiny.assert_close(mixed.inputs.mean((2, 3)), mixed.targets)
    own = np.asarray(mixed.targets).diagonal(axis1=1, axis2=2).min(1)
    if isinstance(method, rx.Mixup):
        assert stats.kstest(own, stats.beta(0.4, 0.4).cdf).pvalue > 0.01
    else:
        assert set(np.unique(mixed.inputs)) == {0, 1} and own.min() < 0.2


PHOTO = Image.fromarray(np.uint8(40 + 170 * RNG.beta(2, 4, (40, 40, 3))))
BILINEAR = Image.Resampling.BILINEAR


def warped(*matrix):
    return PHOTO.transform(PHOTO.size, Image.Transform.AFFINE, matrix, BILINEAR)


PILLOW = {
    "identity": lambda m: PHOTO,
    "rotate": lambda m: PHOTO.rotate(135 * m, BILINEAR),
    "shear_x": lambda m: warped(1, 0.99 * m, -19.8 * m, 0, 1, 0),
    "shear_y": lambda m: warped(1, 0, 0, 0.99 * m, 1, -19.8 * m),
    "shift_x": lambda m: warped(1, 0, round(32 * m), 0, 1, 0),
    "shift_y": lambda m: warped(1, 0, 0, 0, 1, round(32 * m)),
    "brightness": lambda m: ImageEnhance.Brightness(PHOTO).enhance(1 + 0.99 * m),
    "saturation": lambda m: ImageEnhance.Color(PHOTO).enhance(1 + 0.99 * m),
    "contrast": lambda m: ImageEnhance.Contrast(PHOTO).enhance(1 + 0.99 * m),
    "sharpness": lambda m: ImageEnhance.Sharpness(PHOTO).enhance(1 + 0.99 * m),
    "posterize": lambda m: ImageOps.posterize(PHOTO, 8 - round(6 * abs(m))),
    "solarize": lambda m: ImageOps.solarize(PHOTO, 255 * (1 - abs(m))),
    "autocontrast": lambda m: ImageOps.autocontrast(PHOTO),
    "equalize": lambda m: ImageOps.equalize(PHOTO),
}


@pytest.mark.parametrize("magnitude", [-0.35, 0.55])
def test_trivial_augment_matches_pillow(magnitude):
    images = copies(14, np.float32(PHOTO) / 255).inputs
    found = jax.jit(rx.TrivialAugment.transform)(images, np.arange(14), np.full(14, magnitude))
    for name, image in zip(OPERATIONS, 255 * np.asarray(found), strict=True):
        # Pillow does not blend the edge of a warped image with its fill.
        inner = np.s_[10:30, 10:30] if name.startswith(("rotate", "shear")) else np.s_[:]
        assert abs(image - np.asarray(PILLOW[name](magnitude)))[inner].max() < 1.6, name


def test_color_jitter_draws_each_factor_from_its_range():
    batch = copies(300, np.full((2, 2, 3), 0.5, "float32"))
    factors = 2 * rx.ColorJitter(brightness=0.4).on_batch(batch, KEY).inputs[:, 0, 0, 0]
    assert stats.kstest(factors, stats.uniform(0.6, 0.8).cdf).pvalue > 0.01


def test_augmix_adds_the_jensen_shannon_divergence_of_three_passes():
    def forward(params, batch, draw=0):
        seen.append(batch.inputs)
        logits = 9 * batch.inputs.reshape(4, -1)[:, :3]
        return rx.Pass(*[None] * len(rx.Pass._fields))._replace(losses=jnp.ones(4), logits=logits)

    seen, batch = [], copies(4, np.float32(RNG.random((9, 12, 3))))
    found = rx.AugMix(severity=6.0).objective(forward, {}, batch, KEY).losses
    chances = np.array([jax.nn.softmax(9 * own.reshape(4, -1)[:, :3]) for own in seen])
    expected = stats.entropy(chances, chances.mean(0)[None], axis=2).mean(0)
    tiny.assert_close(found, 1 + 12 * expected, 1e-4)
    assert (seen[0] == batch.inputs).all() and (seen[1] != seen[2]).any() and expected.min() > 0
    assert 0 <= np.min(seen) <= np.max(seen) <= 1


@pytest.mark.parametrize("size", [(9, 12), (4, 5), (20, 7)])
def test_a_resized_crop_matches_pillow(size):
    method = rx.RandomResizedCrop()
    found, boxes = method.crops(copies(20).inputs, KEY, size), method.boxes(KEY, 20, (9, 12))
    for ours, (top, left), (height, width) in zip(found, *np.array(boxes), strict=True):
        for channel in range(2):
            box = Image.fromarray(IMAGE[..., channel]).crop((left, top, left + width, top + height))
            tiny.assert_close(ours[..., channel], np.array(box.resize(size[::-1], Image.BILINEAR)))


def torchvisions_box(side, scale, ratio, stream):
    """`RandomResizedCrop.get_params` for a square image, written out."""
    for _ in range(10):
        area = side * side * stream.uniform(scale, 1)
        aspect = np.exp(stream.uniform(-np.log(ratio), np.log(ratio)))
        width, height = round(np.sqrt(area * aspect)), round(np.sqrt(area / aspect))
        if 0 < width <= side and 0 < height <= side:
            return (
                stream.integers(side - height + 1),
                stream.integers(side - width + 1),
                height,
                width,
            )
    return 0, 0, side, side


@pytest.mark.parametrize(("scale", "ratio"), [(0.08, 4 / 3), (0.9, 3.0)])  # the last often fails
def test_resized_crops_have_torchvisions_distribution(scale, ratio):
    stream = np.random.default_rng(0)
    theirs = np.array([torchvisions_box(64, scale, ratio, stream) for _ in range(5000)])
    ours = np.hstack(rx.RandomResizedCrop(scale, ratio).boxes(KEY, 5000, (64, 64)))

    def measures(top, left, height, width):
        return top, left, top + height, left + width, height * width, width / height

    for own, other in zip(measures(*ours.T), measures(*theirs.T), strict=True):
        assert stats.ks_2samp(own, other).pvalue > 0.001
    assert (ours[:, :2].min(), (ours[:, :2] + ours[:, 2:]).max()) == (0, 64)


def test_a_resized_crop_is_neutral_on_any_shape():
    tiny.assert_close(rx.RandomResizedCrop(1, 1).on_batch(copies(2), KEY), copies(2), 0)
