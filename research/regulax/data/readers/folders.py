"""A folder of images per class, with or without a folder per split above them."""

import csv
import re
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from regulax.data.examples import SPLIT_NAMES, TEST, TRAIN, VALIDATION, Examples, number_classes
from regulax.data.readers.listing import Listing, images_among, masks, second_copies
from regulax.errors import InputError
from regulax.wording import counted, listed, printable

Places = dict[str, tuple[str, ...]]  # a file's path -> its folders, without those that only wrap

_SPLIT_WORDS = {TRAIN: "train(ing)?", VALIDATION: "val(id(ation)?)?|dev", TEST: "test(ing)?"}
_NO_CLASS = r"images?|imgs?|unknown|unlabell?ed|.*(test|val).*"


def read(listing: Listing, pattern: str | None) -> Examples:
    images, others = images_among(listing)
    if not any("/" in name for name in images):
        raise InputError(_no_classes(listing, images))
    skipped = listing.skipped | dict.fromkeys(others, "not a supported image type")
    skipped |= dict.fromkeys(sorted(masks(listing.root, images)), "the mask of another image")
    repeats = tuple(second_copies(listing.root, images))
    skipped |= dict.fromkeys(repeats, "a second copy of the folders beside it")
    images = [name for name in images if name not in skipped and not name.startswith(repeats)]

    places = _unwrapped({name: tuple(name.split("/")[:-1]) for name in images})
    splits = _split_folders(listing.root, places)
    found = _classified(listing, places, splits)
    _check_strays(listing.root, places, splits, {name for _, name in found.values()})
    for name in images:
        if name not in found:
            stray = splits and len(places[name]) > 1 and places[name][0] not in splits
            skipped[name] = "in no split folder" if stray else "in no class folder"

    paths = [name for name in images if name in found]
    return Examples(
        [f"{listing.root}/{path}" for path in paths],
        *number_classes([printable(found[path][1]) for path in paths]),
        origins=np.array([found[path][0] for path in paths], np.int8),
        places=paths,
        groups=None if pattern is None else groups(pattern, paths),
        skipped=skipped,
    )


def _tops(places: Places) -> set[str]:
    return {folders[0] for folders in places.values() if folders}


def _unwrapped(places: Places) -> Places:
    """Without a first folder that all lie in, while it holds folders and few images of its own."""
    deeper = sum(len(folders) > 1 for folders in places.values())
    if len(_tops(places)) != 1 or 2 * deeper <= len(places):
        return places
    return _unwrapped({name: folders[1:] for name, folders in places.items()})


def _classified(
    listing: Listing, places: Places, splits: dict[str, int]
) -> dict[str, tuple[int, str]]:
    """path -> (split, class), for the images that have a class."""
    if not splits:
        return {name: (TRAIN, folders[0]) for name, folders in places.items() if folders}
    found: dict[str, tuple[int, str]] = {}
    for split, origin in splits.items():  # training comes first, and names the classes
        classes = {name for _, name in found.values()}
        own = {name: folders[1:] for name, folders in places.items() if folders[:1] == (split,)}
        if not classes & _tops(own):
            own = _unwrapped(own)
        tops = _tops(own)
        unsorted = all(re.fullmatch(_NO_CLASS, top.lower()) for top in tops) and len(tops) < 2
        if origin != TRAIN and unsorted and not classes & tops:
            labels = _annotations(listing, split)
            own = {name: labels.get(name.rpartition("/")[2], ()) for name in own}
        found |= {name: (origin, folders[0]) for name, folders in own.items() if folders}
    return found


def _annotations(listing: Listing, split: str) -> dict[str, tuple[str, ...]]:
    """Tiny ImageNet gives the classes of val/ in a file, with a name and a class on each line."""
    labels: dict[str, tuple[str, ...]] = {}
    for name in listing.files:
        if f"/{name}".endswith(f"/{split}/{split}_annotations.txt"):
            lines = (listing.root / name).read_text("utf-8-sig", "replace").splitlines()
            labels |= {row[0]: tuple(row[1:2]) for row in csv.reader(lines, delimiter="\t") if row}
    return labels


def _check_strays(root: Path, places: Places, splits: dict[str, int], classes: set[str]) -> None:
    """A folder with the classes in it holds labelled examples, and they must not go unused."""
    holding = {own[:2] for own in places.values() if len(own) > 1 and own[1] in classes}
    counts = Counter(top for top, name in holding if top not in splits and top != name)
    if strays := sorted(top for top, count in counts.items() if count > 1):
        raise InputError(
            f"{printable(strays[0])} in {root} holds folders of the classes, but has no split's "
            "name. Use the names train, val and test, or move it away."
        )


def _split_folders(root: Path, places: Places) -> dict[str, int]:
    """folder -> split; empty if the top folders are classes, of which one may be called "train"."""
    tops = _tops(places)
    nested = {folders[0] for folders in places.values() if len(folders) > 1}
    found = {origin: _named(origin, nested) for origin in _SPLIT_WORDS}
    splits = {name: origin for origin, names in found.items() for name in names}

    if not found[TRAIN]:
        train, later = _named(TRAIN, tops), _named(TEST, tops) + _named(VALIDATION, tops)
        if train and (len(tops) == 1 or later):
            raise InputError(f"{root / train[0]} needs a folder for each class.")
        if strays := [n for n in splits if re.fullmatch(_SPLIT_WORDS[splits[n]], n.lower())]:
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
        name = found[TRAIN][0]
        raise InputError(
            f"Cannot tell whether {name} in {root} is a split or a class beside "
            f"{listed(sorted(others))}. Name {root / name} to use it alone, or rename a folder: "
            "splits are called train, val and test."
        )
    return splits


def _named(origin: int, folders: Iterable[str]) -> list[str]:
    """The folders with a split's usual name, or else those like "seg_train" and "TestSet"."""
    pattern = rf"(?<![a-z])({_SPLIT_WORDS[origin]})(set|data|images)?(?![a-z])"
    alike = sorted(name for name in folders if re.search(pattern, name.lower()))
    return [name for name in alike if re.fullmatch(_SPLIT_WORDS[origin], name.lower())] or alike


def split_named(word: str) -> int | None:
    words = _SPLIT_WORDS.items()
    return next((origin for origin, own in words if re.fullmatch(own, word.strip().lower())), None)


def split_of(path: str) -> int | None:
    """By the first folder of a path that has a split's name."""
    found = (o for folder in path.split("/")[:-1] for o in _SPLIT_WORDS if _named(o, [folder]))
    return next(found, None)


def files_by_split(paths: list[Path]) -> dict[int, Path] | None:
    """Such as train.csv and test.csv. None unless each has a split, and training has one."""
    names = {"/".join(path.parts[-2:]): path for path in paths}
    found = {o: _named(o, [n.rpartition("/")[2] for n in names]) for o in _SPLIT_WORDS}
    origins = [
        next((o for o in found if path.name in found[o]), split_of(name))
        for name, path in names.items()
    ]
    by_split = {o: path for o, path in zip(origins, paths, strict=False) if o is not None}
    return (
        dict(sorted(by_split.items()))
        if len(by_split) == len(paths) and TRAIN in by_split
        else None
    )


def groups(pattern: str, places: list[str]) -> list[str]:
    try:
        expression = re.compile(pattern)
    except re.error as error:
        raise InputError(f"groups={pattern!r} is not a regular expression: {error}.") from None
    matches = [expression.search(place) for place in places]
    if missed := [printable(p) for p, match in zip(places, matches, strict=True) if not match]:
        paths = f"{counted(len(missed), 'path')}: {listed(missed, 3)}"
        raise InputError(f"groups={pattern!r} does not match {paths}.")
    return [repr(match.groups() or match[0]) for match in matches if match]


def _no_classes(listing: Listing, images: list[str]) -> str:
    if images:
        return f"{listing.root} needs a folder for each class, but its images lie directly in it."
    names = {name.rpartition("/")[2] for name in listing.files}
    for number, pickles in ((10, {"data_batch_1"}), (100, {"train", "test", "meta"})):
        if pickles <= names:
            return (
                f"{listing.root} holds CIFAR-{number} as pickles, which are never read. Download "
                f"the binary version, cifar-{number}-binary.tar.gz, from the same page."
            )
    found = f"It holds {listed(map(printable, listing.files), 3)}." if listing.files else ""
    kinds = "images, table, npz file, idx files or CIFAR batches"
    return f"{listing.root} has no {kinds}. {found or 'It is empty.'}"
