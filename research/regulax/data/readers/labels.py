"""Images whose labels are in a table: a column of file names, and one of classes or numbers."""

import contextlib
import dataclasses
import re
import shlex
import unicodedata
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from regulax.data import cells
from regulax.data.decoding import is_image_name
from regulax.data.examples import SPLIT_NAMES, TEST, TRAIN, Examples
from regulax.data.readers import folders, tables
from regulax.data.readers.listing import Listing, images_among
from regulax.data.spec import Data
from regulax.data.table import Table
from regulax.data.table_files import first_rows, read_table
from regulax.errors import InputError
from regulax.places import Place
from regulax.wording import counted, listed, printable, written

_LABEL_NAME = re.compile(r"(?i)y|(target|label|class|category)s?")
_FILE_NAME = re.compile(r"(?i)label|target|train|truth|annotation")
_TRIED = 200


class _Files:
    """Finds an image by any end of its path, with or without its suffix, in any letter case."""

    def __init__(self, images: list[str]) -> None:
        self._by_end: dict[str, list[str]] = defaultdict(list)
        for path in images:
            parts = _plain(path).split("/")
            ends = ["/".join(parts[start:]) for start in range(len(parts))]
            stem = parts[-1].rpartition(".")[0]
            # A spreadsheet makes 7 of the name 007.
            bare = [f"#{int(stem)}"] if re.fullmatch("[0-9]{1,18}", stem) else []
            for end in {*ends, *(end.rpartition(".")[0] for end in ends), *bare} - {""}:
                self._by_end[end].append(path)

    def named(self, cells: list[str]) -> list[list[str]]:
        """The images that fit each cell of a column.

        Cells may begin with folders of another machine. One that only fits without more of its
        folders than another cell does means an image that is not here.
        """
        fits = [*map(self._fit, cells)]
        foreign = {folders for folders, paths in fits if paths}
        return [
            [] if any(folders[:end] in foreign for end in range(len(folders))) else paths
            for folders, paths in fits
        ]

    def _fit(self, cell: str) -> tuple[tuple[str, ...], list[str]]:
        """(the folders before the longest end of the cell that fits, the images that it fits)."""
        parts = [part for part in _plain(cell).split("/") if part != "."] or [""]
        ends = [(start, "/".join(parts[start:])) for start in range(len(parts))]
        if number := re.fullmatch(r"([0-9]{1,18})(\.0)?", parts[-1]):
            ends.append((len(parts) - 1, f"#{int(number[1])}"))
        start, end = next((own for own in ends if own[1] in self._by_end), (0, ""))
        found = self._by_end.get(end, [])
        # Absolute paths are only compared with each other, and so are relative ones.
        root = "/" if re.fullmatch("|[a-z]+:", parts[0]) else "."
        return (root, *parts[:start]), [path for path in found if path == cell] or found


def _plain(path: str) -> str:
    return unicodedata.normalize("NFC", path).strip().lower().replace("\\", "/")


def _texts(table: Table, name: str, most: int | None = None) -> list[str]:
    column = table.columns[name][:most]
    if cells.is_numeric(column):
        column = column.dropna().map(written).reindex(column.index)
    return column.astype("string").fillna("").tolist()


def _columns(table: Table, *names: str | None) -> set[str]:
    """Those of the named columns that this table has."""
    found = set()
    for name in filter(None, names):
        with contextlib.suppress(InputError):
            found.add(tables.column_named(table, name))
    return found


def _samples(table: Table, data: Data) -> dict[str, list[str]]:
    """The first cells of each column that may name images."""
    taken = _columns(table, data.target, *data.drop or ())
    return {name: _texts(table, name, _TRIED) for name in table.columns if name not in taken}


def _are_file_names(texts: list[str]) -> bool:
    return 2 * sum(map(is_image_name, texts)) > sum(map(bool, texts))


def _name_column(table: Table, files: _Files, data: Data) -> str | None:
    """File names go before bare numbers, since row numbers or ages fit 7.png just as well."""
    texts = _samples(table, data)
    found = {name: files.named(own) for name, own in texts.items()}
    counts = {name: len({own[0] for own in found[name] if own}) for name in texts}
    distinct = {name: len(set(own)) for name, own in texts.items()}
    # Labels such as 0 and 1 name a few images.
    fitting = [n for n in texts if counts[n] and 10 * distinct[n] > min(len(table), _TRIED)]
    if spelled := [name for name in texts if _are_file_names(texts[name])]:
        others = [name for name in fitting if not _is_index(name)]
        fitting = [name for name in fitting if name in spelled] or others
    if not fitting:
        return None
    best = max(fitting, key=lambda name: (counts[name], not _is_index(name)))
    for name in fitting:
        is_varied = _is_index(best) or distinct[name] >= 0.9 * distinct[best]
        pairs = zip(found[best], found[name], strict=True)
        differs = any(one and other and not set(one) & set(other) for one, other in pairs)
        if is_varied and differs and 2 * counts[name] > counts[best]:
            raise InputError(
                f"Columns {best!r} and {name!r} of {table.name} both fit the images' names, and "
                "disagree. Leave out the one that does not name them with --drop."
            )
    return best


def _is_index(name: str) -> bool:
    return name.startswith("Unnamed: ")


def _check_absent(table: Table, files: _Files, data: Data) -> None:
    """For a table that names none of the images: says so if it lists others."""
    for name, texts in _samples(table, data).items():
        if _are_file_names(texts) and len(table.columns) > 1:
            given = [*filter(is_image_name, texts)]
            stems = files.named([text.rpartition(".")[0] for text in given])
            for text, paths in zip(given, stems, strict=True):
                if paths and _plain(Path(paths[0]).suffix) != _plain(Path(text).suffix):
                    raise InputError(
                        f"Column {name!r} of {table.name} lists {text}, and the image is "
                        f"{printable(paths[0])}. Give the names with the images' suffix, or none."
                    )


def lists_images(path: Path, folder: Place, data: Data) -> bool:
    """Whether a table that a user named is a labels file, for images in or below `folder`."""
    rows = first_rows(path)
    is_pair = any(len(row) == 2 for row in rows)  # a wider table has numbers that are features
    if not _name_images(rows, folder, is_pair):
        return False
    if not data.drop:
        return True
    table = read_table(path, [data.target] if data.target else [], as_text=True)
    kept = zip(*(own[: len(rows)] for own in _samples(table, data).values()), strict=True)
    return _name_images([*map(list, kept)], folder, is_pair)


def _name_images(rows: list[list[str]], folder: Place, is_pair: bool) -> bool:
    def stem(cell: str) -> str:
        name = _plain(cell).rpartition("/")[2]
        return name.rpartition(".")[0] if is_image_name(name) else name

    names = [[*filter(is_image_name, row)] or row * (is_pair and len(row) <= 2) for row in rows]
    wanted, count = {stem(cell) for row in names for cell in row}, sum(map(bool, names))
    for depth in range(3) if count else ():
        near = (file for file in folder.glob("*/" * depth + "*") if is_image_name(file.name))
        if 2 * len({stem(file.name) for file in near} & wanted) > count:
            return True
    return False


def overrule(listing: Listing, sources: list[Path], in_folders: Examples, data: Data) -> bool:
    """Whether the folders are no classes: there is one, or a file of labels cuts across them."""
    if len(in_folders.classes) < 2:
        return True
    files, folder = (
        _Files([*in_folders.places]),
        dict(zip(in_folders.places, in_folders.labels, strict=True)),
    )
    for table in (read_table(p, as_text=True) for p in sources if _FILE_NAME.search(p.name)):
        if (name := _name_column(table, files, data)) and len(table.columns) > 1:
            found = enumerate(files.named(_texts(table, name)))
            homes = {row: folder[paths[0]] for row, paths in found if len(paths) == 1}
            others = (_texts(table, other) for other in table.columns if other != name)
            pairs = ({(texts[row], home) for row, home in homes.items()} for texts in others)
            return all(len(own) > len(set(homes.values())) for own in pairs)
    return False


def read(listing: Listing, sources: list[Path], test: Path | None, data: Data) -> Examples | None:
    """None if no table among the `sources` names any of the images."""
    images, others = images_among(listing)
    files, expected = _Files(images), [data.target] if data.target else []
    found = {
        path: read_table(path, expected, as_text=True) for path in filter(None, [*sources, test])
    }
    naming = {path: name for path, own in found.items() if (name := _name_column(own, files, data))}
    labelling = [path for path in naming if len(found[path].columns) > 1]
    if not labelling:
        for table in found.values():
            _check_absent(table, files, data)
        return None
    if test and (test not in labelling or len(labelling) < 2):
        raise InputError(f"Two tables must list images of {listing.root}: {test.name} and another.")
    paths = _by_split(listing.root, [path for path in labelling if path != test])
    paths |= {TEST: test} if test else {}
    given = {origin: found[path] for origin, path in paths.items()}
    first, name = given[TRAIN], naming[paths[TRAIN]]
    group = data.groups and first.find(data.groups)
    taken = {name, group, *(tables.column_named(first, own) for own in data.drop or ())}
    target = _target(first, taken, data)
    for origin in [own for own in given if not given[own].find(target) and paths[own] != test]:
        del given[origin], paths[origin]  # a competition's test table has no labels
    labelled = tables.labels_of(given, target, data)
    given = {origin: labelled.kept(origin, table) for origin, table in given.items()}

    places, origins, missing = [], [], []
    for origin, table in given.items():
        names = _texts(table, naming[paths[origin]])
        stated = [origin] * len(names) if len(given) > 1 else _stated_splits(table)
        own = _images(listing.root, files, names, stated or [TRAIN] * len(names))
        missing += [cell or "(no name)" for cell, path in zip(names, own, strict=True) if not path]
        places += own
        origins += stated or _splits_by_folder(own)
    notes = [
        f"Column {naming[paths[own]]!r} of {given[own].name} names the images." for own in given
    ]
    notes += _unused(first, name, {target, *taken})
    notes += [*(note for table in given.values() for note in table.notes), *labelled.notes]
    if missing:
        subject = counted(len(missing), "listed image is", "listed images are")
        notes.append(f"{subject} missing, and cannot be used: {listed(missing, 5)}.")
    used = {path.resolve() for path in paths.values()}
    skipped = {
        name: "not a supported image type" for name in others if listing.root / name not in used
    }
    unlisted = sorted(set(images) - set(places))
    skipped |= dict.fromkeys(
        unlisted, f"without a label in {listed(own.name for own in given.values())}"
    )
    examples = Examples(
        [f"{listing.root}/{place}" for place in places],
        labelled.labels,
        labelled.classes,
        origins=np.array(origins, np.int8),
        places=places,
        groups=tables.groups_of(given, group) if group else None,
        skipped=listing.skipped | skipped,
        target=target,
        notes=tuple(notes),
    )
    examples = examples.take(_once_each(examples))
    if data.groups and not group:
        return dataclasses.replace(examples, groups=folders.groups(data.groups, [*examples.places]))
    return examples


def _unused(table: Table, naming: str, taken: set[str | None]) -> Iterator[str]:
    names = [name for name in table.columns if name not in taken and not _is_index(name)]
    if names := [name for name in names if _splits(table, name) is None]:
        yield (
            f"The images are the only inputs, so {counted(len(names), 'column is', 'columns are')} "
            f"not used: {listed(names)}. To learn from columns instead, name {table.name} as the "
            f"data and pass --drop {shlex.quote(naming)}."
        )


def _by_split(root: Path, paths: list[Path]) -> dict[int, Path]:
    if len(paths) == 1:
        return {TRAIN: paths[0]}
    if (named := folders.files_by_split(paths)) is None:
        names = listed(printable(path.name) for path in paths)
        raise InputError(f"Several tables in {root} list its images: {names}. Name the one to use.")
    return named


def _target(table: Table, taken: set[str | None], data: Data) -> str:
    if data.target is not None:
        return tables.column_named(table, data.target)
    names = [name for name in table.columns if name not in taken and _splits(table, name) is None]
    names = [name for name in names if not _is_index(name)] or names
    likely = [*filter(_LABEL_NAME.fullmatch, names)] or names
    if len(likely) != 1:
        raise InputError(f"{table.name} lists the images. {tables.no_target(table, names)}")
    return likely[0]


def _images(root: Path, files: _Files, names: list[str], origins: list[int]) -> list[str]:
    """The image that each name means, or "" if there is none."""
    found = files.named(names)
    if any(len({*map(folders.split_of, paths)}) > 1 for paths in found):
        # Each split's folder numbers its images anew.
        pairs = zip(found, origins, strict=True)
        found = [[p for p in paths if folders.split_of(p) == origin] for paths, origin in pairs]
    for name, paths in zip(names, found, strict=True):
        if len(paths) > 1:
            raise InputError(
                f"{name!r} fits several images in {root}: {listed(map(printable, paths), 3)}. Give "
                "each with its folder and its suffix."
            )
    return [paths[0] if paths else "" for paths in found]


def _splits(table: Table, name: str) -> list[int] | None:
    """Each row's split, if the column holds the names of splits."""
    texts = _texts(table, name)
    splits = {text: folders.split_named(text) for text in set(texts)}
    if TRAIN not in splits.values() or len(set(splits.values()) - {None}) < min(2, len(splits)):
        return None
    for text in (text for text, origin in splits.items() if origin is None):
        raise InputError(f"Column {name!r} has {text!r} among {', '.join(SPLIT_NAMES)}.")
    return [splits[text] or TRAIN for text in texts]


def _stated_splits(table: Table) -> list[int] | None:
    return next(filter(None, (_splits(table, name) for name in table.columns)), None)


def _splits_by_folder(paths: list[str]) -> list[int]:
    origins = [folders.split_of(path) for path in paths]
    return [own or TRAIN for own in origins] if TRAIN in origins else [TRAIN] * len(paths)


def _once_each(examples: Examples) -> np.ndarray:
    """The rows whose image is there, without repeats."""
    first: dict[tuple[str, int], int] = {}
    for row, key in enumerate(zip(examples.places, examples.origins.tolist(), strict=True)):
        if key[0] and examples.labels[first.setdefault(key, row)] != examples.labels[row]:
            raise InputError(
                f"{printable(key[0])} is listed with two labels. Each image needs exactly one."
            )
    return np.array([*first.values()], int)
