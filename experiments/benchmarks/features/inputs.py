"""The inputs of the cases. Each function writes one, small or large, to a path of its own name."""

import os
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image

ARMS = """import regulax as rx

study = rx.Study(
    data=rx.Data("digits"),
    model=rx.models.MLP(hidden=(16,)),
    training=rx.Training(rx.Adam(3e-3), epochs=5, batch_size=64),
    arms={{"baseline": (), **{{f"l2-{{n}}": rx.L2(1e-5 * 1.1**n) for n in range(1, {arms})}}}},
    seeds=5,
)
"""


def photos(path, large):
    """15-Scene with its own test split, or 120 photos of its first four classes."""
    source = Path(os.environ["REGULAX_DATA"], "scene15")
    for split, count in (("train", 20), ("test", 10)):
        for folder in sorted((source / split).iterdir())[: None if large else 4]:
            (target := path / split / folder.name).mkdir(parents=True)
            for file in sorted(folder.iterdir())[: None if large else count]:
                shutil.copy(file, target)


def photo_jpg(path, large):
    shutil.copy(min(Path(os.environ["REGULAX_DATA"]).glob("scene15/test/*/*.jpg")), path)


def labelled(path, large):
    photos(path, large)
    rows = [(file.relative_to(path), file.parent.name) for file in sorted(path.glob("*/*/*"))]
    pd.DataFrame(rows, columns=["file", "scene"]).to_csv(path / "labels.csv", index=False)


def images_npz(path, large):
    x, y = _images(large, 32, 3)
    np.savez(path, x=x, y=y)


def copies_npz(path, large):
    """Every tenth image is there again, mirrored and a little brighter."""
    x, y = _images(large, 32, 3)
    np.savez(path, x=np.r_[x, x[::10, :, ::-1] + 5], y=np.r_[y, y[::10]])


def idx(path, large):
    path.mkdir()
    x, y = _images(large, 28, 1)
    for split, rows in (("train", slice(len(y) // 5, None)), ("t10k", slice(len(y) // 5))):
        for kind, array in (("images-idx3", x[rows, ..., 0]), ("labels-idx1", y[rows])):
            header = np.array([0x800 + array.ndim, *array.shape], ">u4")
            (path / f"{split}-{kind}-ubyte").write_bytes(header.tobytes() + array.tobytes())


def cifar(path, large):
    path.mkdir()
    x, y = _images(large, 32, 3)
    batches = np.array_split(np.c_[y, x.transpose(0, 3, 1, 2).reshape(len(x), -1)], 6)
    for number, batch in enumerate(batches):
        batch.tofile(path / (f"data_batch_{number}.bin" if number else "test_batch.bin"))


def rows_csv(path, large):
    _table(1_000_000 if large else 1_000).to_csv(path, index=False)


def rows_parquet(path, large):
    _table(1_000_000 if large else 1_000).to_parquet(path)


def table_csv(path, large):
    _table(50_000 if large else 1_000).to_csv(path, index=False)


def arms_py(path, large):
    path.write_text(ARMS.format(arms=100 if large else 6))


def demo_py(path, large):
    shutil.copy(Path(__file__).parents[2] / "demo.py", path)


def _images(large, side, channels):
    """Smooth random pictures, and labels."""
    count, stream = 100_000 if large else 1_200, np.random.default_rng(0)
    strip = Image.fromarray(stream.integers(0, 250, (6 * count, 6, 3), np.uint8))
    strip = strip.resize((side, side * count), Image.Resampling.BILINEAR)
    x = np.asarray(strip).reshape(count, side, side, 3)[..., :channels]
    return x, stream.integers(0, 10, count, np.uint8)


def _table(count):
    """Numbers, missing cells, a date and categories, with a class `kind` and a quantity `price`."""
    stream = np.random.default_rng(0)
    x = stream.normal(size=(8, count)).round(4)
    frame = pd.DataFrame({f"x{number}": column for number, column in enumerate(x)})
    return frame.assign(
        visits=np.where(stream.random(count) < 0.1, np.nan, stream.poisson(30, count)),
        day=pd.Timestamp("2020-01-01") + pd.to_timedelta(stream.integers(0, 1500, count), "D"),
        region=stream.choice(["north", "south", "east", "west"], count),
        kind=np.where(x[0] * x[1] + x[2] + stream.normal(size=count) > 0, "yes", "no"),
        price=(x[3] * x[4] + x[5] + stream.normal(size=count)).round(3),
    )
