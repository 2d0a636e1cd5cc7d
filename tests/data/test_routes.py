"""The same examples give the same data set, however they were saved."""

import contextlib
import gzip
import struct
import zipfile

import numpy as np
import pytest

from regulax.data import Data, load
from regulax.data.readers.array_files import read_npz
from regulax.errors import InputError

Y = np.arange(12) % 3


def assert_same(dataset, reference):
    assert dataset.fingerprint == reference.fingerprint
    np.testing.assert_array_equal(dataset.inputs, reference.inputs, strict=True)
    np.testing.assert_array_equal(dataset.labels, reference.labels, strict=True)


def with_test(x):
    return load(Data.from_arrays(x[:9], Y[:9], x_test=x[9:], y_test=Y[9:]))


def idx(array):
    return struct.pack(f">HBB{array.ndim}I", 0, 8, array.ndim, *array.shape) + bytes(array.flat)


def write_idx(root, x, suffix="", pack=bytes):
    root.mkdir(parents=True, exist_ok=True)
    for split, rows in (("train", slice(9)), ("t10k", slice(9, None))):
        (root / f"{split}-images-idx3-ubyte{suffix}").write_bytes(pack(idx(x[rows])))
        (root / f"{split}-labels-idx1-ubyte{suffix}").write_bytes(pack(idx(Y[rows])))


def batch(x, *labels):
    planes = [x[..., channel].reshape(len(x), -1) for channel in range(3)]
    return np.column_stack([*labels, *planes]).astype(np.uint8).tobytes()


def test_rows_keep_their_labels_and_splits(pictures):
    x = pictures(12)
    dataset = with_test(x)
    found = zip(dataset.inputs, dataset.labels, dataset.origins, strict=True)
    assert {row.tobytes(): (label, origin) for row, label, origin in found} == {
        x[i].tobytes(): (Y[i], 0 if i < 9 else 2) for i in range(12)
    }


@pytest.mark.parametrize(
    "form",
    [
        lambda x: x.astype(np.int64),
        lambda x: x.astype(">f8"),
        lambda x: x / 255,
        lambda x: x.astype(np.float32) * np.float32(1 / 255),
        lambda x: (x / 255).astype(np.float16),
        lambda x: x[..., None],
        lambda x: x[:, None],
        lambda x: np.stack([x] * 3, axis=-1),
        lambda x: np.stack([x] * 3, axis=1),
        np.asfortranarray,
    ],
)
def test_forms_of_images(pictures, form):
    x = pictures(12, (16, 20))
    assert_same(with_test(form(x)), with_test(x))


@pytest.mark.parametrize(
    ("y", "classes"),
    [
        (Y * 5 - 1, ("-1", "4", "9")),
        (Y + 9.0, ("9", "10", "11")),
        (Y[:, None], ("0", "1", "2")),
        (np.eye(3)[Y], ("0", "1", "2")),
        (np.array(["ant", "bee", "żuk"])[Y], ("ant", "bee", "żuk")),
        (np.array([b"a", b"b", b"c"])[Y], ("a", "b", "c")),
    ],
)
def test_forms_of_labels(pictures, y, classes):
    x = pictures(12)
    dataset = load(Data.from_arrays(x, y))
    assert dataset.classes == classes
    assert_same(dataset, load(Data.from_arrays(x, Y)))


@pytest.mark.parametrize(
    "keys",
    [
        "x_train y_train x_test y_test",
        "train_images train_labels test_images test_labels",
        "X_train Y_train X_test Y_test",
        "x y x_test y_test",
    ],
)
def test_npz(tmp_path, pictures, keys):
    x = pictures(12)
    arrays = dict(zip(keys.split(), (x[8::-1], Y[8::-1], x[9:], Y[9:]), strict=True))
    np.savez_compressed(tmp_path / "a.npz", **arrays, unused=np.array([{}]))
    assert_same(load(Data(tmp_path / "a.npz")), with_test(x))


@pytest.mark.parametrize("options", [{}, {"image_size": (4, 5), "fit": "crop", "color": "grey"}])
def test_folders(tmp_path, pictures, save, options):
    x = pictures(12, (9, 7, 3))
    for i in range(12):
        save(tmp_path / f"class {Y[i]}" / f"{i * 7 % 12}.{['png', 'bmp'][i % 2]}", x[i])
    assert_same(load(Data(tmp_path, **options)), load(Data.from_arrays(x, Y, **options)))


def test_idx(tmp_path, pictures):
    x = pictures(12, (5, 7))
    write_idx(tmp_path / "plain", x)
    write_idx(tmp_path / "zipped", x, ".gz", gzip.compress)
    write_idx(tmp_path / "both/raw", x)
    write_idx(tmp_path / "both/raw", x, ".gz", gzip.compress)
    for name in ("plain", "zipped", "both"):
        assert_same(load(Data(tmp_path / name)), with_test(x))


def test_cifar10(tmp_path, pictures):
    x = pictures(12, (32, 32, 3))
    parts = {"data_batch_1": slice(4), "data_batch_2": slice(4, 9), "test_batch": slice(9, None)}
    for name, rows in parts.items():
        (tmp_path / f"{name}.bin").write_bytes(batch(x[rows], Y[rows]))
    (tmp_path / "batches.meta.txt").write_bytes(b"\xef\xbb\xbfship\r\ncat\r\ndog\r\n\r\n")
    assert_same(load(Data(tmp_path)), with_test(x))
    assert load(Data(tmp_path)).classes == ("ship", "cat", "dog")
    (tmp_path / "test_batch.bin").write_bytes(batch(x, Y)[:-1])
    with pytest.raises(InputError, match=r"test_batch\.bin is cut short"):
        load(Data(tmp_path))
    (tmp_path / "test_batch.bin").write_bytes(batch(x, Y + 8))
    with pytest.raises(InputError, match="no CIFAR-10 batch: it has the label 10"):
        load(Data(tmp_path))


def test_cifar100_uses_the_fine_labels(tmp_path, pictures):
    x = pictures(12, (32, 32, 3))
    for name, rows in (("train", slice(9)), ("test", slice(9, None))):
        (tmp_path / f"{name}.bin").write_bytes(batch(x[rows], Y[rows] * 0, Y[rows] + 97))
    assert_same(load(Data(tmp_path)), with_test(x))


def test_any_change_changes_the_fingerprint(pictures):
    x = pictures(12)
    brighter = x.copy()
    brighter[5, 0, 0] ^= 1
    variants = [
        Data.from_arrays(x, Y),
        Data.from_arrays(brighter, Y),
        Data.from_arrays(x, np.roll(Y, 1)),
        Data.from_arrays(x.reshape(12, 4, 9), Y),
        Data.from_arrays(x, Y, groups=np.arange(12) // 2),
        Data.from_arrays(x[:9], Y[:9], x_test=x[9:], y_test=Y[9:]),
        Data.from_arrays(x[:9], Y[:9], x_validation=x[9:], y_validation=Y[9:]),
    ]
    assert len({load(data).fingerprint for data in variants}) == len(variants)


@pytest.mark.parametrize(("low", "high"), [(0, 1), (0, 255), (-1, 1), (-1000, 3000)])
def test_float_images_reach_from_0_to_1(low, high):
    unit = np.linspace(0, 1, 48).reshape(12, 2, 2)
    dataset = load(Data.from_arrays(low + unit * (high - low), Y))
    np.testing.assert_allclose(np.sort(dataset.inputs * dataset.scale, None), unit.flat, atol=1e-6)


def test_the_range_of_unusual_pixels_ignores_test():
    x = np.linspace(-1, 1, 48).reshape(12, 2, 2)
    x[9:] *= 5
    dataset = with_test(x)
    assert (dataset.inputs[:9].min(), dataset.inputs[:9].max()) == (0, 1)


def test_features_are_not_scaled():
    dataset = load(Data.from_arrays(np.arange(24, dtype=np.uint8).reshape(12, 2), Y))
    assert (dataset.scale, dataset.inputs.max(), dataset.is_image) == (1, 23, False)
    with pytest.raises(InputError, match="vectors of 2 features"):
        load(Data("moons", image_size=8))


X = np.arange(24.0).reshape(12, 2)
IMAGES = np.arange(48.0).reshape(12, 2, 2)


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"x": np.where(X == 7, np.nan, X), "y": Y}, "x has NaN .* 1 row: 3"),
        ({"x": X * 1e300, "y": Y}, "infinite values"),
        ({"x": X, "y": Y[1:]}, "x has 12 rows, but y has 11"),
        ({"x": X[1:], "y": Y}, "x has 11 rows, but y has 12"),
        ({"x": X, "y": Y * 0}, "single class"),
        ({"x": X, "y": np.where(Y == 1, np.nan, Y)}, "row 1 is nan"),
        ({"x": X, "y": np.ones((12, 3))}, "row 0 is not one-hot"),
        ({"x": X, "y": Y.astype(object)}, "pickled"),
        ({"x": X.astype(str), "y": Y}, "real numbers"),
        ({"x": X[:0], "y": Y[:0]}, "no examples"),
        ({"x": np.zeros((12, 20, 20, 20)), "y": Y}, "volumes"),
        ({"arr_0": X, "arr_1": Y}, "found arr_0, arr_1"),
        ({"x": X, "x_train": X, "y": Y}, "x, x_train name the same thing"),
        ({"x": X, "y": Y, "x_test": X}, "x_test has no labels"),
        ({"x": X, "y": Y, "x_test": X[:, :1], "y_test": Y}, "differ in shape"),
        ({"x": X, "y": Y, "x_test": X + 0.5, "y_test": Y + 1}, "training lacks: 3"),
        ({"x": IMAGES / 255, "y": Y, "x_test": IMAGES, "y_test": Y}, "different scales"),
    ],
)
def test_bad_arrays(tmp_path, arrays, message):
    np.savez(tmp_path / "bad.npz", **arrays)
    with pytest.raises(InputError, match=message):
        load(Data(tmp_path / "bad.npz"))


def test_sizes_past_the_limit_are_refused_from_the_header(tmp_path, pictures):
    np.savez(tmp_path / "big.npz", y=Y)
    with zipfile.ZipFile(tmp_path / "big.npz", "a") as archive, archive.open("x.npy", "w") as file:
        header = {"descr": "|u1", "fortran_order": False, "shape": (10**6, 10**6)}
        np.lib.format.write_array_header_1_0(file, header)
    write_idx(tmp_path / "idx", pictures(12))
    header = struct.pack(">HBB3I", 0, 8, 3, 10**6, 10**3, 10**3)
    (tmp_path / "idx/train-images-idx3-ubyte").write_bytes(header)
    for name in ("big.npz", "idx"):
        with pytest.raises(InputError, match=r"931\.3 GiB, past the limit of 16 GiB"):
            load(Data(tmp_path / name))


def test_files_cut_anywhere_are_refused_by_name(tmp_path, pictures):
    x = pictures(12)
    np.savez_compressed(tmp_path / "a.npz", x=x, y=Y)
    write_idx(tmp_path / "plain", x)
    write_idx(tmp_path / "zipped", x, ".gz", gzip.compress)
    files = ["a.npz", "plain/t10k-images-idx3-ubyte", "zipped/train-images-idx3-ubyte.gz"]
    for name in files:
        content = (tmp_path / name).read_bytes()
        for length in range(0, len(content), 23):
            (tmp_path / name).write_bytes(content[:length])
            with pytest.raises(InputError, match=name.split("/")[-1]):
                load(Data(tmp_path / name.split("/")[0]))


def test_a_damaged_npz_is_refused_or_reads_as_before(tmp_path):
    file = tmp_path / "a.npz"
    np.savez_compressed(file, x=X, y=Y)
    content, intact = file.read_bytes(), read_npz(file, None)
    for position in range(0, len(content), 2):
        file.write_bytes(content[:position] + b"A" + content[position + 1 :])
        with contextlib.suppress(InputError):
            np.testing.assert_equal(vars(read_npz(file, None)), vars(intact))
