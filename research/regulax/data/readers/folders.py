"""A folder of images per class, with or without a folder per split above them."""

import re
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from regulax.data.decoding import is_image_name
from regulax.data.examples import SPLIT_NAMES, TEST, TRAIN, VALIDATION, Examples, number_classes
from regulax.data.readers.listing import Listing
from regulax.errors import InputError
from regulax.wording import counted, listed, printable

_SPLIT_WORDS = {TRAIN: "train(ing)?", VALIDATION: "val(id(ation)?)?|dev", TEST: "test(ing)?"}


def read(listing: Listing, groups: str | None) -> Examples:
    images = [name for name in listing.files if is_image_name(name)]
    if not any("/" in name for name in images):
        raise InputError(_no_classes(listing, images))
    splits = _split_folders(listing.root, images)
    depth = 1 if splits else 0

    skipped = dict(listing.skipped)
    places, names, origins = [], [], []
    for name in listing.files:
        parts = name.split("/")
        if not is_image_name(name):
            skipped[name] = "not a supported image type"
        elif len(parts) < depth + 2:
            skipped[name] = "in no class folder"
        elif splits and parts[0] not in splits:
            skipped[name] = "in no split folder"
        else:
            places.append(name)
            names.append(printable(parts[depth]))
            origins.append(splits.get(parts[0], TRAIN))

    labels, classes = number_classes(names)
    if len(classes) == 1 and all(place.count("/") > depth + 1 for place in places):
        inner = listing.root.joinpath(*places[0].split("/")[: depth + 1])
        raise InputError(
            f"{listing.root} has a single class, {classes[0]}. If the folders in that one are the "
            f"classes or splits, name {inner} instead."
        )
    return Examples(
        inputs=[f"{listing.root}/{place}" for place in places],
        labels=labels,
        classes=classes,
        origins=np.array(origins, np.int8),
        places=places,
        groups=None if groups is None else _groups(groups, places),
        skipped=skipped,
    )


def _split_folders(root: Path, images: list[str]) -> dict[str, int]:
    """folder -> split; empty if the top folders are classes, of which one may be called "train"."""
    tops = {name.split("/")[0] for name in images if "/" in name}
    nested = {name.split("/")[0] for name in images if name.count("/") > 1}
    found = {origin: _named(origin, nested) for origin in _SPLIT_WORDS}
    splits = {name: origin for origin, names in found.items() for name in names}

    if not found[TRAIN]:
        if _named(TRAIN, tops) and (
            len(tops) == 1 or _named(TEST, tops) + _named(VALIDATION, tops)
        ):
            raise InputError(f"{root / _named(TRAIN, tops)[0]} needs a folder for each class.")
        if strays := [name for name in splits if _is_exactly(splits[name], name)]:
            raise InputError(
                f"{root} has the split folder {strays[0]} but no train folder. Move the training "
                f"classes into one, or rename {strays[0]} if it is a class."
            )
        return {}
    for origin, names in found.items():
        if len(names) > 1:
            raise InputError(
                f"{root} has several {SPLIT_NAMES[origin]} folders: {listed(names)}. Keep one."
            )
    others = [name for name in tops - set(splits) if not _named(TEST, [name])]
    if len(splits) == 1 and others:
        train = found[TRAIN][0]
        raise InputError(
            f"Cannot tell whether {train} in {root} is a split or a class beside "
            f"{listed(sorted(others))}. Name {root / train} to use it alone, or rename a folder."
        )
    return splits


def _named(origin: int, folders: Iterable[str]) -> list[str]:
    """The folders with a split's usual name, or else those like "seg_train" and "TestSet"."""
    pattern = rf"(?<![a-z])({_SPLIT_WORDS[origin]})(set|data|images)?(?![a-z])"
    alike = sorted(name for name in folders if re.search(pattern, name.lower()))
    return [name for name in alike if _is_exactly(origin, name)] or alike


def _is_exactly(origin: int, folder: str) -> bool:
    return bool(re.fullmatch(_SPLIT_WORDS[origin], folder.lower()))


def _groups(pattern: str, places: list[str]) -> list[str]:
    try:
        expression = re.compile(pattern)
    except re.error as error:
        raise InputError(f"groups={pattern!r} is not a regular expression: {error}.") from None
    matches = [expression.search(place) for place in places]
    if missed := [printable(p) for p, match in zip(places, matches, strict=True) if not match]:
        raise InputError(
            f"groups={pattern!r} does not match {counted(len(missed), 'path')}: "
            f"{listed(missed, 3)}."
        )
    return [repr(match.groups() or match[0]) for match in matches if match]


def _no_classes(listing: Listing, images: list[str]) -> str:
    if images:
        return f"{listing.root} needs a folder for each class, but its images lie directly in it."
    if any(name.endswith("data_batch_1") for name in listing.files):
        return (
            f"{listing.root} holds CIFAR as pickles, which are never read. Use the binary version."
        )
    found = f"It holds {listed(map(printable, listing.files), 3)}." if listing.files else ""
    return f"{listing.root} has no images, idx files or CIFAR batches. {found or 'It is empty.'}"
