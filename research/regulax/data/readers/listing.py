"""The files under a folder: which are images, and which of those are no examples."""

import dataclasses
import filecmp
import hashlib
import itertools
import os
import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from regulax.data.decoding import decode, is_image_name, opens
from regulax.errors import InputError
from regulax.wording import counted, listed, printable

_SYSTEM_NAMES = {"__macosx", "__pycache__", "@eadir", "$recycle.bin", "thumbs.db", "desktop.ini"}
_UNREADABLE = (
    *(".arw", ".cr2", ".cr3", ".dng", ".nef", ".orf", ".raf", ".rw2"),
    *(".dcm", ".svs", ".fits", ".jxl", ".exr", ".tga", ".pcx"),
)
_MASK = re.compile(r"masks?|seg(mentations?)?|gt|labels?|annotations?")
_IMAGE = re.compile(r"images?|imgs?")


@dataclasses.dataclass(frozen=True)
class Listing:
    root: Path
    files: list[str]  # relative, with forward slashes, in name order
    skipped: dict[str, str]  # path -> reason
    signature: str  # changes when any of the files does


def list_folder(root: Path) -> Listing:
    """Follows links, and passes over what systems and editors leave behind."""
    files, skipped = [], {}
    signature = hashlib.sha256(os.fsencode(root))
    try:
        for name, reason, stamped in _walk(root, "", frozenset({root.resolve()})):
            if reason:
                skipped[name] = reason
            else:
                files.append(name)
            signature.update(os.fsencode(f"{name}\0{reason or stamped}\0"))
    except OSError as error:
        raise InputError(f"Cannot list {error.filename}: {error.strerror}.") from None
    return Listing(root, files, skipped, signature.hexdigest())


def stamp(file: Path | os.DirEntry[str]) -> str:
    try:
        status = file.stat()
    except OSError:
        return "unreadable"  # the reader says why, along with every other bad file
    # A copy can carry the old modification time, but not the old change time.
    return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns} {status.st_ino}"


def _walk(folder: Path, prefix: str, parents: frozenset[Path]) -> Iterator[tuple[str, str, str]]:
    """(relative path, any reason to skip it, or else its stamp)."""
    with os.scandir(folder) as scan:
        entries = sorted(scan, key=lambda entry: entry.name, reverse=True)
    while entries:  # each holds on to its status, of which a million would take a gigabyte
        name = prefix + (entry := entries.pop()).name
        if entry.name.startswith(".") or entry.name.lower() in _SYSTEM_NAMES:
            yield name, "hidden or made by the system", ""
        elif entry.is_file():
            yield name, "", stamp(entry)
        elif not entry.is_dir():
            if not Path(entry).exists():  # it may have been a whole class or split
                raise InputError(f"{entry.path} is a link to nothing; mend or remove it.")
            yield name, "not a regular file", ""
        elif (target := Path(entry).resolve()) in parents or target in folder.resolve().parents:
            yield name, "a link to a folder above it", ""
        else:
            inside = _walk(Path(entry), f"{name}/", parents | {target})
            yield next(inside, (name, "an empty folder", ""))
            yield from inside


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
    if not any(_MASK.search(name.lower()) for name in images):
        return []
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


def _stem(name: str) -> str:
    return name.lower().rpartition(".")[0] or name
