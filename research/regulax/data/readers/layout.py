"""Which files of a folder are examples, and where each would lie in a tidy one."""

import filecmp
import itertools
import re
from collections import defaultdict
from pathlib import Path

import numpy as np

from regulax.data.decoding import decode, is_image_name, opens
from regulax.data.readers.listing import Listing
from regulax.errors import InputError
from regulax.wording import counted, listed, printable

Places = dict[str, tuple[str, ...]]  # a file's path -> its folders, without those that only wrap

_UNREADABLE = (
    *(".arw", ".cr2", ".cr3", ".dng", ".nef", ".orf", ".raf", ".rw2"),
    *(".dcm", ".svs", ".fits", ".jxl", ".exr", ".tga", ".pcx"),
)
_MASK = re.compile(r"masks?|seg(mentations?)?|gt|labels?|annotations?")
_IMAGE = re.compile(r"images?|imgs?")


def images_among(listing: Listing) -> tuple[list[str], list[str]]:
    """(images, other files). An image that cannot be read is no other file."""
    images, others, unreadable = [], [], []
    for name in listing.files:
        if name.lower().endswith(_UNREADABLE):
            unreadable.append(name)
        elif is_image_name(name) or opens(listing.root / name):
            images.append(name)
        else:
            others.append(name)
    stems = set(map(_stem, images))  # cameras save a JPEG beside the raw file
    if lost := [printable(name) for name in unreadable if _stem(name) not in stems]:
        raise InputError(
            f"Cannot read {counted(len(lost), 'image')} in a raw format, or another that is "
            f"not supported: {listed(lost, 3)}. Convert them to PNG or JPEG, or remove them."
        )
    return images, others + unreadable


def masks(root: Path, images: list[str]) -> list[str]:
    """Those that look like a mask, and whose path is another's but for a word such as "mask"."""
    originals, named = set(), {}
    for name in images:
        words = [w for w in re.findall(r"[^\W\d_]+|\d+", _stem(name)) if not _IMAGE.fullmatch(w)]
        rest = tuple(word for word in words if not _MASK.fullmatch(word))
        if len(rest) == len(words):
            originals.add(rest)
        else:  # "7_mask_2" is the second mask of "7"
            named[name] = {rest, rest[:-1] if _MASK.fullmatch(words[-2:][0]) else rest}
    return [name for name, keys in named.items() if keys & originals and _is_flat(root / name)]


def _is_flat(path: Path) -> bool:
    """Of few levels, or nearly black and white, which is what JPEG leaves of a mask."""
    try:
        pixels = np.asarray(decode(str(path)))[::3, ::3]
    except (OSError, ValueError):
        return False  # it is named later, with every other bad file
    return len(np.unique(pixels)) <= 32 or ((pixels < 16) | (pixels > 239)).mean() > 0.9


def second_copies(root: Path, images: list[str]) -> list[str]:
    """Folders whose subfolders only repeat those beside them, as when an archive holds itself."""
    inside, known = defaultdict(list), set(images)
    for name in images:
        parts = name.split("/")
        for start, end in itertools.combinations(range(len(parts) - 1), 2):
            twin = "/".join(parts[:start] + parts[end:])
            inside["/".join(parts[:end]) + "/", start].append((name, twin))
    return [
        folder
        for (folder, _), pairs in inside.items()
        if all(twin in known for _, twin in pairs)
        and len(pairs) == sum(name.startswith(folder) for name in images)
        and all(filecmp.cmp(root / a, root / b, shallow=False) for a, b in pairs)
    ]


def unwrapped(places: Places) -> Places:
    """Without a first folder that all lie in, while it holds folders and few images of its own."""
    tops = {folders[0] for folders in places.values() if folders}
    deeper = sum(len(folders) > 1 for folders in places.values())
    if len(tops) != 1 or 2 * deeper <= len(places):
        return places
    return unwrapped({name: folders[1:] for name, folders in places.items()})


def _stem(name: str) -> str:
    return name.lower().rpartition(".")[0] or name
