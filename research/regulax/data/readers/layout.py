"""Which files of a folder are examples, and where each would lie in a tidy one."""

import re
from collections import defaultdict
from pathlib import Path

from regulax.data.decoding import is_image_name, opens
from regulax.data.readers.listing import Listing
from regulax.errors import InputError
from regulax.wording import counted, listed, printable

Places = dict[str, tuple[str, ...]]  # a file's path -> its folders, without those that only wrap

_UNREADABLE = (".arw", ".cr2", ".cr3", ".dng", ".nef", ".orf", ".raf", ".rw2", ".dcm", ".jxl")
_MASK = r"(?:masks?|seg(?:mentations?)?|gt|labels?|annotations?)"
_MASK_NAME = re.compile(rf"^{_MASK}[-_ ]|[-_. ]{_MASK}(?:[-_ ]?\d+)?$")
_MASK_FOLDER = re.compile(rf"(?<![^/]){_MASK}/")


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
            f"Cannot read {counted(len(lost), 'image')} in a camera's raw format, DICOM or "
            f"JPEG XL: {listed(lost, 3)}. Convert them to PNG or JPEG, or remove them."
        )
    return images, others + unreadable


def masks(images: list[str]) -> set[str]:
    """Those that are named after another image, or lie in masks/ beside its images/."""
    stems = set(map(_stem, images))

    def originals(stem: str) -> set[str]:
        folder, slash, name = stem.rpartition("/")
        beside = {_MASK_FOLDER.sub(word, folder + slash) for word in ("images/", "imgs/", "img/")}
        names = {name, _MASK_NAME.sub("", name)}
        return {home + own for home in (folder + slash, *beside) for own in names} - {stem}

    return {name for name in images if originals(_stem(name)) & stems}


def second_copies(root: Path, images: list[str]) -> list[str]:
    """Folders whose subfolders only repeat those beside them, as when an archive holds itself."""
    inside, known = defaultdict(list), set(images)
    for name in images:
        parts = name.split("/")
        for depth in range(len(parts) - 2):
            twin = "/".join(parts[:depth] + parts[depth + 1 :])
            inside["/".join(parts[: depth + 1]) + "/"].append((name, twin))
    return [
        folder
        for folder, pairs in inside.items()
        if all(twin in known for _, twin in pairs)
        and len(pairs) == sum(name.startswith(folder) for name in images)
        and all((root / a).stat().st_size == (root / b).stat().st_size for a, b in pairs)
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
