"""What the search for near copies finds and misses, and how its time grows.

    python experiments/benchmarks/copies.py

It needs scene15, cifar10, mnist and fashion_mnist under $REGULAX_DATA. For each kind of change, 300
images get a changed copy, which is looked for among the whole set. File names take no part.
"""

import io
import time

import numpy as np
from PIL import Image, ImageFilter, ImageOps

from regulax.data.likeness import near_copies, spectrum
from regulax.data.readers import locate

EACH = 300


def resaved(image, quality=75):
    image.save(buffer := io.BytesIO(), "JPEG", quality=quality)
    return Image.open(buffer)


def cropped(image, *margins):
    box = np.multiply(margins, image.size * 2).tolist()
    return image.resize(image.size, Image.BILINEAR, box)


def blurred(image):
    return image.filter(ImageFilter.GaussianBlur(image.width / 48)).point(lambda v: v * 1.1)


CHANGES = {
    "JPEG at quality 40": lambda image: resaved(image, 40),
    "Three quarters of the size": lambda image: resaved(ImageOps.scale(image, 0.75)),
    "Blurred, and a tenth brighter": blurred,
    "Mirrored": lambda image: resaved(ImageOps.mirror(image)),
    "Turned by 90 degrees": lambda image: resaved(image.transpose(Image.ROTATE_90)),
    "Turned by 4 degrees": lambda image: image.rotate(4, Image.BILINEAR),
    "4% cut from one side": lambda image: cropped(image, 0.04, 0, 1, 1),
    "4% cut from every side": lambda image: cropped(image, 0.04, 0.04, 0.96, 0.96),
    "Turned by 10 degrees": lambda image: image.rotate(10, Image.BILINEAR),
}


def spectra_of(images):
    return np.stack([spectrum(np.atleast_3d(np.asarray(image))) for image in images])


def measure(name):
    """Cells for each change, the pairs found in the set as it is, and its spectra."""
    examples = locate(name).read(None)

    def opened(row):
        own = examples.inputs[row]
        return Image.open(own) if isinstance(own, str) else Image.fromarray(own.squeeze())

    count, labels = len(examples.labels), examples.labels
    spectra = spectra_of(map(opened, range(count)))
    # Identical images are found by their digests.
    distinct = np.sort(np.unique(spectra, axis=0, return_index=True)[1])
    picked = np.random.default_rng(1).permutation(distinct)[: EACH * len(CHANGES)]
    changes = np.repeat(list(CHANGES.values()), EACH)
    copies = spectra_of(change(opened(row)) for change, row in zip(changes, picked, strict=True))
    source = np.r_[distinct, picked]
    first, second, _ = near_copies(np.r_[spectra[distinct], copies], labels[source])
    found = np.isin(picked, source[first][source[first] == source[second]]).reshape(-1, EACH)
    first, second, _ = near_copies(spectra[distinct], labels[distinct])
    pairs = distinct[np.unique(np.sort(np.c_[first, second]), axis=0)]
    mixed = (labels[pairs[:, 0]] != labels[pairs[:, 1]]).sum()
    cells = [f"{100 * share:.0f}" for share in found.mean(1)]
    return [*cells, f"{count:,}", f"{len(pairs):,}", str(mixed)]


def main():
    names = ("scene15", "cifar10", "mnist", "fashion_mnist")
    rows = [*CHANGES, "Images", "Pairs in the set as it is", "Of those, with two labels"]
    print(f"| | {' | '.join(names)} |", "|---" * 5 + "|", sep="\n")
    for row in zip(rows, *map(measure, names), strict=True):
        print(f"| {' | '.join(row)} |")
    stream = np.random.default_rng(0)
    for count in (50_000, 500_000):
        spectra = spectra_of(stream.integers(0, 256, (count, 16, 16), np.uint8))
        began = time.process_time()
        near_copies(spectra, np.arange(count) % 10)
        print(f"{count:,} images: {time.process_time() - began:.1f} s of CPU time")


if __name__ == "__main__":
    main()
