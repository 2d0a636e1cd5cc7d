"""What the search for near copies finds and misses, and how its time grows.

    python experiments/benchmarks/copies.py

It needs scene15, cifar10, mnist and fashion_mnist under $REGULAX_DATA. For each kind of change, 300
images get a changed copy, which is looked for among the whole set.
Clips of 20 frames are made from 200 images, and searched by themselves.
"""

import io
import time

import numpy as np
from PIL import Image, ImageFilter, ImageOps

from regulax.data.arranging import joined
from regulax.data.likeness import near_copies, next_frames, spectrum
from regulax.data.readers import locate

EACH, FRAMES = 300, 20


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


def panned(image, stream):
    return [cropped(image, step / 100, 0, 0.8 + step / 100, 1) for step in range(FRAMES)]


def watched(image, stream):
    """Something white, a tenth as wide as the picture, moves about before a fixed camera."""
    frames = [image.copy() for _ in range(FRAMES)]
    for frame, corner in zip(frames, stream.random((FRAMES, 2)) * 0.9, strict=True):
        frame.paste("white", (np.r_[corner, corner + 0.1] * (image.size * 2)).astype(int).tolist())
    return frames


CLIPS = {"Frames of a pan": panned, "Frames of a fixed camera": watched}


def whole_clips(film, images, labels):
    """The share of frames in their clip's largest set: by content, and with numbered names too."""
    stream = np.random.default_rng(0)
    spectra = spectra_of(frame for image in images for frame in film(image, stream))
    rows, labels = np.arange(len(spectra)), labels.repeat(FRAMES)
    seen = joined(rows, *near_copies(spectra, labels)[:2])
    named = joined(seen, *next_frames(spectra, labels, rows.reshape(-1, FRAMES).tolist())[:2])
    largest = (
        [np.bincount(clip).max() for clip in own.reshape(-1, FRAMES)] for own in (seen, named)
    )
    return " / ".join(f"{100 * np.mean(own) / FRAMES:.0f}" for own in largest)


def spectra_of(images):
    return np.stack([spectrum(np.atleast_3d(np.asarray(image))) for image in images])


def measure(name):
    """A cell for each change and kind of clip, and for the pairs found in the set as it is."""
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
    stills = [*map(opened, picked[:200])]
    cells += [whole_clips(film, stills, labels[picked[:200]]) for film in CLIPS.values()]
    return [*cells, f"{count:,}", f"{len(pairs):,}", str(mixed)]


def main():
    names = ("scene15", "cifar10", "mnist", "fashion_mnist")
    rows = [*CHANGES, *CLIPS, "Images", "Pairs in the set as it is", "Of those, with two labels"]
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
