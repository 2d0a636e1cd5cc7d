import io
import json
import struct
import zlib

import numpy as np
import pytest
from hypothesis import given, strategies as st
from PIL import Image, ImageOps

from regulax.data import Data, load, read_images
from regulax.data.decoding import decode, upright_size
from regulax.data.images import resize
from regulax.errors import InputError

DEEP = np.random.default_rng(0).integers(0, 65536, (3, 5, 4), np.uint16)
UPRIGHT = {
    1: lambda a: a,
    2: np.fliplr,
    3: lambda a: np.rot90(a, 2),
    4: np.flipud,
    5: np.transpose,
    6: lambda a: np.rot90(a, -1),
    7: lambda a: np.rot90(a, 2).T,
    8: np.rot90,
}


def deep_png(pixels, size=None):
    """Pillow cannot write 16-bit colour."""
    height, width, channels = pixels.shape
    kind = {1: 0, 2: 4, 3: 2, 4: 6}[channels]
    chunks = (
        b"IHDR" + struct.pack(">IIBBBBB", *(size or (width, height)), 16, kind, 0, 0, 0),
        b"IDAT" + zlib.compress(b"".join(b"\0" + row.astype(">u2").tobytes() for row in pixels)),
        b"IEND",
    )
    framed = (struct.pack(">I", len(c) - 4) + c + struct.pack(">I", zlib.crc32(c)) for c in chunks)
    return b"\x89PNG\r\n\x1a\n" + b"".join(framed)


def deep_tiff(pixels, order, compress, **changes):
    height, width, channels = pixels.shape
    body = pixels.astype(f"{order}u2").tobytes()
    body = zlib.compress(body) if compress else body
    body += b"\0" * (len(body) % 2)
    tags = {256: width, 257: height, 258: 16, 259: 8 if compress else 1, 273: 8, 277: channels}
    tags |= {262: 1 if channels == 1 else 2, 278: height, 279: len(body)}
    tags |= {int(key[3:]): value for key, value in changes.items()}
    entries = [struct.pack(f"{order}HHIHH", tag, 3, 1, tags[tag], 0) for tag in sorted(tags)]
    header = (b"II" if order == "<" else b"MM") + struct.pack(f"{order}HI", 42, 8 + len(body))
    return header + body + struct.pack(f"{order}H", len(tags)) + b"".join(entries) + bytes(4)


def decoded(content):
    return decode(lambda: io.BytesIO(content))


@pytest.mark.parametrize("extension", ["jpg", "png", "tif", "webp"])
def test_exif_orientation(tmp_path, save, extension):
    stored = np.kron(np.arange(6).reshape(2, 3) * 50, np.ones((8, 8))).astype(np.uint8)
    for orientation, turn in UPRIGHT.items():
        exif = Image.Exif()
        exif[274] = orientation
        file = str(save(tmp_path / f"x.{extension}", stored, exif=exif, lossless=True))
        assert upright_size(file) == turn(stored).shape
        np.testing.assert_allclose(np.atleast_3d(decode(file))[..., 0], turn(stored), atol=2)


def test_sixteen_bits_stay_in_proportion_beside_eight(tmp_path, save):
    save(tmp_path / "deep/x.png", np.array([[0, 256, 32768, 65535]], np.uint16))
    save(tmp_path / "plain/x.png", np.array([[0, 51, 102, 255]], np.uint8))
    dataset = load(Data(tmp_path))
    values = dataset.inputs[np.argsort(dataset.labels), 0, :, 0] * dataset.scale
    np.testing.assert_allclose(values, [[0, 256 / 65535, 32768 / 65535, 1], [0, 0.2, 0.4, 1]])


def test_twelve_bit_levels_survive_resizing(tmp_path, save):
    ramp = np.tile(np.arange(4096, dtype=np.uint16), (2, 1))
    save(tmp_path / "a/x.tif", ramp)
    save(tmp_path / "b/x.png", ramp[:, ::-1])
    for row in load(Data(tmp_path, image_size=(1, 1024))).inputs:
        assert len(np.unique(row)) == 1024


@pytest.mark.parametrize("channels", [1, 2, 3, 4])
def test_sixteen_bit_png(channels):
    pixels = expected = DEEP[..., :channels]
    if channels % 2 == 0:
        opacity = pixels[..., -1:] / 65535
        expected = pixels[..., :-1] * opacity + 65535 * (1 - opacity)
    np.testing.assert_allclose(decoded(deep_png(pixels)), expected, atol=0.51)


@pytest.mark.parametrize("compress", [False, True])
@pytest.mark.parametrize("order", "<>")
def test_sixteen_bit_tiff(order, compress):
    for pixels in (DEEP[..., :1], DEEP[..., :3]):
        np.testing.assert_array_equal(decoded(deep_tiff(pixels, order, compress)), pixels)
    premultiplied = np.array([[[100, 200, 300, 30000]]], np.uint16)
    on_white = decoded(deep_tiff(premultiplied, order, compress, tag338=1))
    assert on_white.tolist() == [[[35635, 35735, 35835]]]


def test_a_deep_tiff_whose_zero_is_white():
    grey = DEEP[..., :1]
    np.testing.assert_array_equal(decoded(deep_tiff(grey, "<", False, tag262=0)), 65535 - grey)


def test_palette_alpha_and_cmyk(tmp_path):
    palette = Image.new("P", (2, 1))
    palette.putpalette([200, 0, 0, 0, 0, 90])
    palette.putpixel((1, 0), 1)
    palette.save(tmp_path / "p.gif", transparency=1)
    Image.new("RGBA", (1, 1), (0, 0, 255, 51)).save(tmp_path / "a.png")
    Image.new("CMYK", (1, 1), (255, 0, 255, 0)).save(tmp_path / "c.tif")
    pixels = {file.name: np.asarray(decode(str(file)))[0].tolist() for file in tmp_path.iterdir()}
    assert pixels == {
        "p.gif": [[200, 0, 0], [255, 255, 255]],
        "a.png": [[204, 204, 255]],
        "c.tif": [[0, 255, 0]],
    }


def test_a_phones_jpeg_with_a_second_picture_is_no_stack(tmp_path):
    photo, depth = Image.new("L", (8, 8), 200), Image.new("L", (4, 4))
    photo.save(tmp_path / "x.jpg", "MPO", save_all=True, append_images=[depth])
    assert np.asarray(decode(str(tmp_path / "x.jpg"))).mean() == 200


def test_every_format_in_any_letter_case(folder, pictures, save):
    root = folder("a")
    extensions = ["JPG", "jpeg", "Png", "BMP", "gif", "TIFF", "tif", "WebP"]
    for extension, pixels in zip(extensions, pictures(8, (6, 6, 3)), strict=True):
        save(root / f"b/x.{extension}", pixels)
    dataset = load(Data(root))
    assert (dataset.counts["train"], dataset.shape) == ({"a": 5, "b": 8}, (6, 6, 3))


def test_every_bad_file_is_named_with_its_cause(folder, pictures, save):
    root = folder("a", "b")
    half = save(root / "a/half.jpg", pictures(1, (64, 64))[0])
    half.write_bytes(half.read_bytes()[:1000])
    (root / "a/empty.png").touch()
    (root / "b/huge.png").write_bytes(deep_png(DEEP, size=(13000, 13000)))
    (root / "b/huger.png").write_bytes(deep_png(DEEP, size=(90000, 90000)))
    (root / "b/planes.tif").write_bytes(deep_tiff(DEEP[..., :3], "<", False, tag284=2))
    page = Image.new("L", (6, 6))
    save(root / "b/stack.tif", pictures(1)[0], save_all=True, append_images=[page])
    save(root / "b/float.tif", np.full((6, 6), -3, np.float32))
    with pytest.raises(InputError, match="Cannot read 7 images") as caught:
        load(Data(root), max_side=64)
    causes = dict(line.strip().split(": ", 1) for line in str(caught.value).splitlines()[1:])
    expected = {
        "a/half.jpg": "truncated",
        "a/empty.png": "empty",
        "b/huge.png": "150 megapixels",
        "b/huger.png": "150 megapixels",
        "b/planes.tif": "a plane per colour",
        "b/stack.tif": "multi-page",
        "b/float.tif": "-3",
    }
    assert all(cause in causes[path] for path, cause in expected.items()), causes


@given(*[st.integers(1, 40)] * 4)
def test_stretch_and_crop_match_pillow(height, width, new_height, new_width):
    pixels = np.random.default_rng(0).integers(0, 256, (height, width, 3), np.uint8)
    image, bilinear = Image.fromarray(pixels), Image.Resampling.BILINEAR
    expected = {
        "stretch": image.resize((new_width, new_height), bilinear),
        "crop": ImageOps.fit(image, (new_width, new_height), bilinear),
    }
    for fit, reference in expected.items():
        result = resize(pixels, (new_height, new_width), fit)
        np.testing.assert_allclose(result, np.asarray(reference), atol=1)
        np.testing.assert_array_equal(result, resize(image, (new_height, new_width), fit))


def test_pad_centres_on_black():
    padded = resize(np.full((4, 8, 1), 9, np.uint8), (4, 4), "pad")[..., 0]
    assert padded.tolist() == [[0] * 4, [9] * 4, [9] * 4, [0] * 4]
    assert resize(np.full((1, 900, 1), 9, np.uint8), (3, 3), "pad").sum() == 27


def test_color(pictures):
    x = pictures(2, (6, 6, 3))
    grey = load(Data.from_arrays(x, [0, 1], color="grey"))
    expected = [np.asarray(Image.fromarray(x[label]).convert("L")) for label in grey.labels]
    np.testing.assert_allclose(grey.inputs[..., 0], expected, atol=1)
    assert load(Data.from_arrays(x[..., 0], [0, 1], color="rgb")).shape == (6, 6, 3)


def test_mixed_sizes_need_a_size_or_a_bound(folder):
    folder("a", shape=(40, 80))
    folder("c", shape=(90, 30), each=1)
    root = folder("b", shape=(7, 9), each=2)
    with pytest.raises(InputError, match=r"40 x 80 \(5\), 7 x 9 \(2\).*image_size"):
        load(Data(root))
    chosen, named = load(Data(root), max_side=64), load(Data(root, image_size=(32, 64)))
    assert chosen.inputs.filename == named.inputs.filename


def test_each_fit_has_its_own_rows(pictures):
    x = pictures(2, (4, 8))
    fits = ("stretch", "crop", "pad")
    variants = [Data.from_arrays(x, [0, 1], image_size=4, fit=fit) for fit in fits]
    assert len({load(data).fingerprint for data in variants}) == 3


def test_a_bound_enlarges_nothing(folder):
    assert load(Data(folder("a", "b", shape=(5, 7))), max_side=64).shape == (5, 7, 1)


@pytest.mark.parametrize("options", [{"fit": "crop"}, {"fit": "pad", "color": "grey"}])
def test_new_images_are_read_as_training_images_were(folder, save, options):
    folder("a", shape=(9, 7, 3))
    root = folder("b/nested", shape=(5, 8))
    save(root / "b/deep.png", DEEP[..., 0])
    dataset = load(Data(root, image_size=(4, 6), **options))
    preprocessing = json.loads(json.dumps(dataset.preprocessing))
    files, inputs = read_images([root / "a", root / "b"], preprocessing)
    assert (len(files), inputs.dtype) == (11, np.uint16)
    assert {row.tobytes() for row in inputs} == {row.tobytes() for row in dataset.inputs}
    np.testing.assert_array_equal(read_images([files[3]], preprocessing)[1][0], inputs[3])
    with pytest.raises(InputError, match=r"gone\.png: No such file"):
        read_images([root / "gone.png"], preprocessing)


def test_new_images_for_a_model_of_arrays(tmp_path, save):
    file = save(tmp_path / "x.png", np.full((16, 16, 3), 51, np.uint8))
    inputs = read_images([file], load(Data("digits")).preprocessing)[1]
    np.testing.assert_array_equal(inputs, np.full((1, 8, 8, 1), 0.2, np.float32), strict=True)
    with pytest.raises(InputError, match="feature vectors"):
        read_images([file], load(Data("moons")).preprocessing)
