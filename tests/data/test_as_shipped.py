"""Data in the forms that archives, cameras and scanners really give it."""

import io
import re
import shutil
import struct

import numpy as np
import pillow_heif
import pytest
from PIL import Image

from regulax.data import Data, load, read_arrays, read_images, standardization
from regulax.errors import InputError


def totals(source, **options):
    counts = load(Data(source, **options)).counts
    return {split: sum(own.values()) for split, own in counts.items()}, list(counts["train"])


@pytest.mark.parametrize(
    "names",
    [
        ["seg_train/seg_train/a", "seg_train/seg_train/b", "seg_test/seg_test/a", "pred/pred"],
        ["archive/data/train/a", "archive/data/train/b", "archive/data/test/a"],
        ["Train/images/a", "Train/images/b", "Test/images/a"],
        ["train/a/images", "train/b/images", "test/a/images", "val/unknown"],
    ],
)
def test_folders_that_only_wrap_are_passed_through(folder, names):
    assert totals(folder(*names)) == ({"train": 10, "test": 5}, ["a", "b"])


@pytest.mark.parametrize("names", [["a", "b"], ["train/a", "train/b", "test/a"]])
def test_a_second_copy_of_the_set_is_skipped(folder, tmp_path, names):
    root = folder(*names)
    expected = load(Data(root)).fingerprint
    shutil.copytree(root, tmp_path / "again/set").parent.rename(root / "archive")
    assert load(Data(root)).fingerprint == expected
    assert "a second copy" in load(Data(root)).notes[0]


def test_tiny_imagenet(folder):
    root = folder("train/n1/images", "train/n2/images", "val/images", "test/images")
    lines = [f"{n}.png\tn{1 + n % 2}\t0\t0\t5\t5\r\n" for n in range(5)]
    (root / "val/val_annotations.txt").write_text("".join(lines))
    counts = load(Data(root)).counts
    assert counts == {"train": {"n1": 5, "n2": 5}, "validation": {"n1": 3, "n2": 2}}


def test_a_folder_with_one_npz(tmp_path, pictures):
    np.savez(tmp_path / "a.npz", x=pictures(6), y=[0, 1] * 3)
    assert totals(tmp_path)[0] == {"train": 6}
    shutil.copy(tmp_path / "a.npz", tmp_path / "b.npz")
    with pytest.raises(InputError, match="several npz files"):
        totals(tmp_path)


@pytest.mark.parametrize(
    ("image", "mask"),
    [
        ("a/7.png", "a/7_mask.png"),
        ("a/7.png", "a/7_mask_1.png"),
        ("a/7.png", "a/masks/7.png"),
        ("a/7.png", "a GT/7.png"),
        ("a/image/7.png", "a/mask/7.tif"),
        ("a/img_7.png", "a/mask_7.png"),
    ],
)
def test_masks_are_no_examples(folder, save, pictures, image, mask):
    root, (pixels,) = folder("a", "b"), pictures(1)
    save(root / image, pixels)
    save(root / mask, pixels // 128 * 255)
    assert totals(root) == ({"train": 11}, ["a", "b"])
    assert "the mask of another image" in load(Data(root)).notes[0]


def test_photos_with_such_names_are_examples(folder, save, pictures):
    root = folder("mask", "no_mask", shape=(48, 48))
    for name in ("anna.png", "anna_mask.png", "mustang.png", "mustang_gt_1.png"):
        save(root / "no_mask" / name, pictures(1, (48, 48))[0])
    assert totals(root)[0] == {"train": 14}


def test_other_images_of_the_same_names_and_sizes_are_no_second_copy(tmp_path, save, pictures):
    for name in ("a/left", "a/later/left", "b/left", "b/later/left"):
        save(tmp_path / name / "0.bmp", pictures(1)[0])
    assert totals(tmp_path)[0] == {"train": 4}


@pytest.mark.parametrize(
    "labels", [[-1, 0, 1, 2], [-1, -1, -1, 0, 1], [-100, 1, 2], [255, 0, 1], ["", "a", "b"]]
)
def test_a_code_for_no_label_is_asked_about(labels):
    x, y = np.arange(5 * len(labels)), labels * 5
    with pytest.raises(InputError, match=r"often means that there is none\. --classes="):
        load(Data.from_arrays(x, y))
    for classes in (set(labels), set(labels) - {labels[0]}):
        assert len(load(Data.from_arrays(x, y, classes=classes)).classes) == len(classes)


@pytest.mark.parametrize("labels", [[-1, 1], [-1, 0, 1], [-2, -1, 0, 1], [253, 254, 255]])
def test_signs_and_scales_are_classes(labels):
    assert len(load(Data.from_arrays(np.arange(5 * len(labels)), labels * 5)).classes) == len(
        labels
    )


def test_arrays_with_unknown_names_are_not_dropped_in_silence(tmp_path, pictures):
    arrays = {"x": pictures(6), "y": [0, 1] * 3, "ids": np.arange(6), "masks": pictures(6)}
    np.savez(tmp_path / "a.npz", **arrays)
    assert "(an array that is not used): ids, masks" in load(Data(tmp_path / "a.npz")).notes[0]
    np.savez(tmp_path / "b.npz", **arrays, x_eval=pictures(2), y_eval=[0, 1])
    with pytest.raises(InputError, match="x_eval and y_eval look like labelled examples"):
        load(Data(tmp_path / "b.npz"))


@pytest.mark.parametrize(("name", "kind"), [("x.avif", "AVIF"), ("x.jp2", None), ("x", "PNG")])
def test_every_image_is_read_and_classified(folder, name, kind):
    root = folder("a", "b")
    Image.new("L", (6, 6), 99).save(root / "a" / name, kind)
    files, inputs = read_images([root / "a"], load(Data(root)).preprocessing)
    assert totals(root)[0] == {"train": 11} and files[-1].name == name
    assert abs(inputs[-1].astype(int) - 99).max() <= 2


def test_heic_is_read(folder):
    root = folder("a", "b", shape=(64, 64))
    pillow_heif.from_pillow(Image.new("RGB", (64, 64), (200, 30, 30))).save(root / "a/x.HEIC")
    _, (pixels,) = read_images([root / "a/x.HEIC"], load(Data(root)).preprocessing)
    assert totals(root)[0] == {"train": 11}
    np.testing.assert_allclose(pixels[32, 32], (200, 30, 30), atol=4)


def test_a_raw_file_is_refused_unless_its_jpeg_is_there(folder, caplog):
    root = folder("a", "b")
    (root / "a/0.CR2").touch()
    preprocessing = load(Data(root)).preprocessing
    assert len(read_images([root], preprocessing)[0]) == 10 and "a/0.CR2" in caplog.text
    (root / "a/alone.CR2").touch()
    for read in (lambda: load(Data(root)), lambda: read_images([root], preprocessing)):
        with pytest.raises(InputError, match=r"raw format.*alone\.CR2"):
            read()


@pytest.mark.parametrize("bits", [10, 12, 14])
def test_a_camera_that_fills_few_of_16_bits_gives_the_same_scene(tmp_path, save, pictures, bits):
    scenes = pictures(8)
    deep = np.rint(scenes * ((2**bits - 1) / 255)).astype("u2")
    for number in range(8):
        save(tmp_path / f"{number % 2}/{number}.png", (deep if number else scenes)[number])
    for dataset in map(load, (Data(tmp_path), Data.from_arrays(deep, [0, 1] * 4))):
        assert dataset.inputs.max() * dataset.scale == pytest.approx(scenes.max() / 255, abs=1e-3)
        files = [tmp_path / "0/0.png", tmp_path / "1/1.png"]
        given = [read_arrays(x[:2], dataset.preprocessing) for x in (scenes, deep)]
        for inputs in (*given, read_images(files, dataset.preprocessing)[1]):
            np.testing.assert_allclose(inputs[..., 0] * dataset.scale, scenes[:2] / 255, atol=1e-3)


def test_a_hot_pixel_does_not_darken_a_set_and_deeper_images_are_refused(pictures):
    x = pictures(8, (16, 16)).astype("u2") * 16
    x[0, 0, 0] = 65535
    dataset = load(Data.from_arrays(x, [0, 1] * 4))
    assert dataset.inputs.max() == 4095 == round(1 / dataset.scale)
    with pytest.raises(InputError, match="white was 4,095 in training"):
        read_arrays(x[1:] * 16, dataset.preprocessing)


@pytest.mark.parametrize("mode", ["RGBA", "RGBX"])
def test_a_fourth_band_is_asked_about_and_kept(tmp_path, pictures, mode):
    bands = pictures(4, (6, 6, 4))
    for number, pixels in enumerate(bands):
        (tmp_path / str(number % 2)).mkdir(exist_ok=True)
        Image.frombytes(mode, (6, 6), pixels.tobytes()).save(
            tmp_path / f"{number % 2}/{number}.tif"
        )
    with pytest.raises(InputError, match="--color bands"):
        load(Data(tmp_path))
    dataset = load(Data(tmp_path, color="bands"))
    assert dataset.fingerprint == load(Data.from_arrays(bands, [0, 1] * 2)).fingerprint
    found = read_images([tmp_path / "0/0.tif"], dataset.preprocessing)[1]
    np.testing.assert_array_equal(found, bands[:1])
    assert load(Data(tmp_path, color="rgb")).shape == (6, 6, 3)


@pytest.mark.parametrize("step", [1, -1])
def test_a_tiffs_preview_is_no_second_page(folder, pictures, step):
    root, pixels = folder("a", "b"), pictures(1)
    first, second = [Image.fromarray(pixels[0]), Image.new("L", (3, 3))][::step]
    first.save(root / "a/x.tif", save_all=True, append_images=[second])
    found = read_images([root / "a/x.tif"], load(Data(root)).preprocessing)[1]
    np.testing.assert_array_equal(found[..., 0], pixels)


@pytest.mark.parametrize("progressive", [False, True])
def test_a_jpeg_may_lack_its_end_marker_but_no_pixels(folder, pictures, progressive):
    root = folder("a", "b", shape=(32, 32, 3))
    photo = Image.fromarray(pictures(1, (32, 32, 3))[0])
    photo.save(buffer := io.BytesIO(), "JPEG", progressive=progressive)
    file, content = root / "a/x.jpg", buffer.getvalue()
    file.write_bytes(content[:-2])
    _, (found,) = read_images([file], load(Data(root)).preprocessing)
    np.testing.assert_array_equal(found, Image.open(buffer))
    scans = [found.start() for found in re.finditer(b"\xff\xda", content)]
    for kept in (-30, *scans, *range(scans[0], len(content) - 30, 61)):
        file.write_bytes(content[:kept])
        with pytest.raises(InputError, match=r"a/x\.jpg"):
            load(Data(root))


@pytest.mark.parametrize("name", ["emnist-letters", "qmnist"])
def test_relatives_of_mnist(tmp_path, pictures, name):
    x, y = pictures(6), np.arange(6, dtype="u1") % 2
    stored = (x.swapaxes(1, 2), y) if "emnist" in name else (x, np.c_[y, x[:, 0]].astype(">i4"))
    for kind, array in zip(("images", "labels"), stored, strict=True):
        code, word = (8, "ubyte") if array.itemsize == 1 else (12, "int")
        header = struct.pack(f">HBB{array.ndim}I", 0, code, array.ndim, *array.shape)
        file = tmp_path / f"{name}-train-{kind}-idx{array.ndim}-{word}"
        file.write_bytes(header + array.tobytes())
    assert load(Data(tmp_path)).fingerprint == load(Data.from_arrays(x, y)).fingerprint


def test_cifar_100s_pickles_get_the_name_of_the_right_download(tmp_path):
    for name in ("train", "test", "meta"):
        (tmp_path / name).touch()
    with pytest.raises(InputError, match=r"cifar-100-binary\.tar\.gz"):
        load(Data(tmp_path))


@pytest.mark.parametrize(
    ("offset", "code", "share"),
    [(0, -999999, 0.01), (0, 1e30, 0.002), (40, -9999, 0.2), (1.7e9, 0, 0), (1.7e9, -1, 0.05)],
)
def test_no_code_or_offset_flattens_a_feature(offset, code, share):
    values = np.random.default_rng(0).normal(size=1000)
    x, usual = np.c_[offset + 10 * values, values], slice(round(1000 * share), None)
    x[: usual.start, 0] = code
    dataset = load(Data.from_arrays(x, values > 0))
    mean, deviation = standardization(dataset, np.arange(1000))
    seen = (read_arrays(x, dataset.preprocessing) - mean) / deviation
    assert seen[usual, 0].std() > 0.3
    assert np.corrcoef(seen[usual].T)[0, 1] > 0.999
    assert sorted(dataset.inputs[:, 0]) == sorted(read_arrays(x, dataset.preprocessing)[:, 0])


def test_ordinary_and_sparse_features_stay_as_they_are():
    stream = np.random.default_rng(0)
    rare = stream.random(2000) < 0.01
    x = np.c_[stream.normal(50, 9, 2000), rare, rare * stream.uniform(1e3, 1e5, 2000)]
    two_scales = np.where(stream.random(2000) < 0.6, x[:, 0] / 100, x[:, 0] * 30)
    x = np.c_[x, two_scales, stream.lognormal(0, 2, 2000)]
    dataset = load(Data.from_arrays(x, np.arange(2000) % 2))
    np.testing.assert_array_equal(np.sort(dataset.inputs, 0), np.sort(x.astype("f4"), 0))


def test_repairs_are_not_fitted_to_test():
    x, y = np.random.default_rng(0).normal(size=100), np.arange(100) % 2
    dataset = load(Data.from_arrays(x, y, x_test=[1e9], y_test=[0]))
    assert dataset.inputs.max() == 1e9 and not dataset.notes


@pytest.mark.parametrize("pixels", [[0, 0.5], [-3, 200], [0, 300]])
def test_new_arrays_on_another_scale_are_refused(pictures, pixels):
    preprocessing = load(Data.from_arrays(pictures(4, (1, 2)), [0, 1] * 2)).preprocessing
    with pytest.raises(InputError, match="must range from 0 to 255"):
        read_arrays([[pixels]], preprocessing)


@pytest.mark.parametrize("opacity", [[0] * 5 + [255] * 5 + [*range(1, 11)], [60, 120] * 10])
def test_a_tiffs_cutout_or_veil_is_transparency(folder, save, pictures, opacity):
    root = folder("a", "b", shape=(4, 5, 3))
    save(root / "a/x.tif", np.dstack([pictures(1, (4, 5, 3))[0], np.uint8(opacity).reshape(4, 5)]))
    assert load(Data(root)).shape == (4, 5, 3)
