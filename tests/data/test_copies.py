"""Near copies of images, and equal rows of tables."""

import io

import numpy as np
import pytest
from hypothesis import given, strategies as st
from PIL import Image, ImageFilter, ImageOps

from regulax.data import Data, caveats, copied_test, load, split, split_notes
from regulax.data.likeness import related_files


def photos(count, seed=0, side=32):
    cells = np.random.default_rng(seed).integers(0, 200, (count, 6, 6), "u1")
    return [Image.fromarray(own).resize((side, side), Image.BICUBIC) for own in cells]


def resaved(image):
    image.save(buffer := io.BytesIO(), "JPEG", quality=60)
    return Image.open(buffer)


def video(frames, seed):
    """A slow pan over a wide scene."""
    cells = np.random.default_rng(seed).integers(0, 255, (6, 6 + frames // 8), "u1")
    scene = Image.fromarray(cells).resize((cells.shape[1] * 8, 48), Image.BICUBIC)
    return [scene.crop((left, 0, left + 48, 48)) for left in range(frames)]


CHANGES = {
    "resaved": resaved,
    "resized": lambda image: image.resize((24, 24)),
    "blurred and brighter": lambda image: image.filter(ImageFilter.GaussianBlur(1)).point(
        lambda value: value * 1.2
    ),
    "mirrored": lambda image: resaved(ImageOps.mirror(image)),
    "upside down": ImageOps.flip,
    "turned": lambda image: image.rotate(90),
    "tilted": lambda image: image.rotate(2, Image.BILINEAR),
}


@pytest.mark.parametrize("change", CHANGES)
def test_each_photo_forms_a_group_with_its_copy_alone(tmp_path, save, change):
    for number, photo in enumerate(photos(60)):
        for form, image in zip("xy", (photo, CHANGES[change](photo)), strict=True):
            save(tmp_path / f"{number % 3}/{form}{number}.png", np.asarray(image))
    dataset = load(Data(tmp_path, image_size=16))
    found = [{place[3:] for place in members} for members in dataset.findings.near_copies]
    assert sorted(map(len, found)) == [1] * 60
    for data in (Data(tmp_path), Data(tmp_path, folds=4)):
        sides = [set(dataset.groups_of(p.rows)) for p in vars(split(dataset, data, 1)).values()]
        assert sum(map(len, sides)) == 60


def test_copies_are_found_among_many_and_whatever_the_order():
    originals = photos(1500)
    x = np.stack([*originals, *map(resaved, originals[:300])])
    y, order = np.arange(1800) % 3, np.random.default_rng(0).permutation(1800)
    dataset = load(Data.from_arrays(x, y))
    assert [len(members) for members in dataset.findings.near_copies] == [2] * 300
    assert load(Data.from_arrays(x[order], y[order])).fingerprint == dataset.fingerprint


def test_a_mirror_image_in_another_class_is_no_copy():
    b = np.stack(photos(30))
    assert load(Data.from_arrays(np.r_[b, b[:, :, ::-1]], ["b"] * 30 + ["d"] * 30)).groups is None


def test_images_that_only_share_their_class_are_no_copies():
    y = np.arange(90) % 3
    x = np.random.default_rng(0).integers(0, 30, (90, 28, 28), "u1")
    x[np.arange(90), :, 6 + 7 * y] = 255
    assert load(Data.from_arrays(x, y)).groups is None


def test_the_frames_of_a_video_stay_together():
    x = np.stack([frame for seed in range(12) for frame in video(24, seed)])
    data = Data.from_arrays(x, np.arange(len(x)) // 24 % 2)
    assert [len(members) for members in load(data).findings.near_copies] == [24] * 12
    assert not caveats(load(data), data)


def test_a_class_that_is_one_video_is_cut_into_stretches_and_named():
    x = np.stack([*video(80, 0), *photos(80, side=48)])
    data = Data.from_arrays(x, ["pan"] * 80 + ["still"] * 80)
    dataset = load(data)
    sizes = np.unique(dataset.groups[dataset.labels == 0], return_counts=True)[1]
    assert sizes.max() <= 16 and len(sizes) < 14
    assert all(set(part.labels) == {0, 1} for part in vars(split(dataset, data, 0)).values())
    (caveat,) = caveats(dataset, data)
    assert "nearly all of class pan," in caveat


def leaky(copied, **options):
    """60 training photos, and 60 others of which the first repeat them."""
    train = photos(60)
    later = np.stack([*map(resaved, train[:copied]), *photos(60, 1)[copied:]])
    part = options.pop("part", "test")
    y = np.arange(60) % 2
    return Data.from_arrays(np.stack(train), y, **{f"x_{part}": later, f"y_{part}": y}, **options)


@pytest.mark.parametrize(
    ("data", "tested", "aside", "warned"),
    [
        (leaky(10), 50, 10, False),
        (leaky(20), 40, 20, True),
        (leaky(56), 60, 0, True),
        (leaky(20, copies="keep"), 60, 0, False),
        (leaky(20, folds=3), 40, 0, False),
    ],
)
def test_own_test_examples_with_a_near_copy_are_set_aside(data, tested, aside, warned):
    dataset = load(data)
    assert len(split(dataset, data, 0).test) == tested
    assert len(copied_test(dataset, data)) == aside
    assert bool(caveats(dataset, data)) == warned


def test_nothing_is_set_aside_if_test_would_keep_only_one_class():
    train, y = photos(60), np.repeat([0, 1], [10, 50])
    test = np.stack([*map(resaved, train[:10]), *photos(50, 1)])
    data = Data.from_arrays(np.stack(train), y, x_test=test, y_test=y)
    assert load(data).copied.sum() == 10
    assert len(split(load(data), data, 0).test) == 60


def test_own_validation_examples_with_a_near_copy_join_it():
    data = leaky(20, part="validation")
    dataset = load(data)
    parts = vars(split(dataset, data, 0)).values()
    assert sum(map(len, parts)) == 120
    assert sum(len(set(dataset.groups_of(part.rows))) for part in parts) == 100
    assert "20 validation examples were moved" in split_notes(dataset, data)[0]


def test_keep_leaves_even_identical_examples_in_training():
    x, y = np.stack(photos(20)), np.arange(20) % 2
    data = Data.from_arrays(x, y, x_test=x[:6], y_test=y[:6], validation=0, copies="keep")
    assert list(map(len, vars(split(load(data), data, 0)).values())) == [20, 0, 6]


@pytest.mark.parametrize(
    ("first", "second", "related"),
    [
        (f"train/a/p1_jpg.rf.{'a' * 32}.jpg", f"test/a/p1_jpg.rf.{'b' * 32}.jpg", True),
        (f"a/p1_jpg.rf.{'a' * 32}.jpg", f"a/p11_jpg.rf.{'b' * 32}.jpg", False),
        (f"a/v_mp4-12_jpg.rf.{'a' * 32}.jpg", f"a/v_mp4-40_jpg.rf.{'b' * 32}.jpg", True),
        ("a/7.jpg", "a/a_original_7.jpg_0f8fad5b-d9cb-469f-a165-70867728950e.jpg", True),
        ("a/leaf.jpg", "a/leaf_flipLR.JPG", True),
        ("a/7_aug1.png", "a/aug_2_7.png", True),
        ("a/IMG_1.jpg", "a/IMG_1 - Copy (2).jpg", True),
        ("a/clip1_frame001.png", "a/clip1_frame900.png", True),
        ("a/clip1_frame001.png", "a/clip2_frame001.png", False),
        ("a/scan (1).png", "a/scan (2).png", False),
        ("a/apple_rot_1.png", "a/apple_rot_2.png", False),
        ("a/cam_aug_12.png", "a/cam_aug_13.png", False),
        ("a/2023_aug_0100.jpg", "a/2023_aug_0101.jpg", False),
        ("a/field1_black_rot_100.jpg", "a/field1_black_rot_101.jpg", False),
        ("a/frame_0001.jpg", "a/frame_0002.jpg", False),
        ("train/a/1.png", "test/a/1.png", False),
        ("train/a/1_aug0.png", "test/a/1_aug0.png", False),
    ],
)
def test_names_that_export_tools_give(first, second, related):
    assert len(related_files([first, second], [0, 0])[0]) == related


def test_names_group_copies_that_look_different(tmp_path, save):
    for number, photo in enumerate(photos(40)):
        name = f"{number % 2}/p{number % 20}_jpg.rf.{number:032x}.png"
        save(tmp_path / name, np.asarray(photo))
    assert len(set(load(Data(tmp_path)).groups)) == 20


@given(st.integers(0, 2**32), st.integers(2, 9), st.integers(2, 4), st.booleans())
def test_rows_that_repeat_by_nature_are_all_used(seed, columns, levels, one_hot):
    stream = np.random.default_rng(seed)
    x = stream.integers(0, levels, (1200, columns))
    x = np.eye(levels)[x].reshape(1200, -1) if one_hot else x
    y = np.arange(1200) % 2
    dataset = load(Data.from_arrays(x[:900], y[:900], x_test=x[900:], y_test=y[900:]))
    assert dataset.left_out.mean() < 0.02


@given(st.integers(0, 2**32), st.integers(1, 8), st.integers(0, 5), st.integers(2, 4))
def test_a_pasted_block_does_not_leak(seed, measured, answered, times):
    stream = np.random.default_rng(seed)
    x = np.c_[stream.normal(size=(100, measured)), stream.integers(0, 2, (100, answered))]
    rows = np.r_[np.arange(100), np.tile(np.arange(40), times - 1)]
    assert len(set(load(Data.from_arrays(x[rows], rows % 2)).groups)) == 100


def test_one_name_that_two_splits_share_hides_no_other():
    paths = [f"{split}/a/download.jpg" for split in ("train", "test")]
    paths += [
        f"{folder}/a/{n}{mark}.jpg"
        for folder, mark in (("train", ""), ("test", "_aug1"))
        for n in range(4)
    ]
    assert len(related_files(paths, [0] * 10)[0]) == 4


def test_numbered_frames_of_a_fixed_camera_stay_together(tmp_path, save):
    stream = np.random.default_rng(0)
    for scene, photo in enumerate(photos(16, side=48)):
        for frame, (top, left) in enumerate(stream.integers(0, 43, (30, 2))):
            pixels = np.array(photo)
            pixels[top : top + 5, left : left + 5] = 255
            save(tmp_path / f"{scene % 2}/cam{scene}_{frame}.png", pixels)
    assert len(set(load(Data(tmp_path)).groups)) == 16


@pytest.mark.parametrize("noise", [0, 0.2])
def test_redundant_columns_do_not_make_rows_copies(noise):
    stream = np.random.default_rng(0)
    age, level = stream.integers(18, 70, 6000), stream.integers(0, 16, 6000)
    y = (level % 2) ^ (stream.random(6000) < noise)
    for x in (np.eye(16)[level], np.c_[age, np.eye(16)[level], level]):
        assert load(Data.from_arrays(x, y)).groups is None


@pytest.mark.parametrize("rounded", [False, True])
def test_a_whole_table_pasted_many_times_does_not_leak(rounded):
    x = np.random.default_rng(0).normal(0, 3, (50, 10))
    rows = np.arange(500) % 50
    data = Data.from_arrays((x.round() if rounded else x)[rows], rows % 2)
    assert len(set(load(data).groups)) == 50
