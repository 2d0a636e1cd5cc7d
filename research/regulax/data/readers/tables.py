"""A table with a row per example, of which one column is the target."""

import dataclasses
import re
import shlex
from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np
import pandas as pd

from regulax.data import cells, columns
from regulax.data.dataset import Dataset
from regulax.data.examples import SPLIT_NAMES, TEST, TRAIN, Column, Examples, class_order
from regulax.data.spec import Data
from regulax.data.table import Table, is_rounded
from regulax.data.table_files import read_table
from regulax.data.targets import are_codes
from regulax.errors import InputError, unknown
from regulax.wording import counted, listed

_TARGET_NAME = re.compile(
    r"(?i)^y$|target|label|class$|outcome|result|response|survived|diagnos|species|quality|price"
    r"|value$|churn|default|fraud|income$"
)
_FEW_VALUES = 20
_PLAIN_WHOLE = r"[+-]?(?:0|[1-9][0-9]{0,14})(?:[.,]00?)?"


def read(sources: Mapping[int, Path | pd.DataFrame], data: Data) -> Examples:
    """`sources` has a table for each split. The training table says what its columns are."""
    spelled = _spelled(data)
    first = read_table(sources[TRAIN], [data.target] if data.target else (), spelled, data.target)
    if data.target is None:
        raise InputError(no_target(first, [*first.columns]))
    target, group = column_named(first, data.target), data.groups
    group = None if group is None else column_named(first, group)
    dropped = [column_named(first, name) for name in data.drop or ()]
    if target in (group, *dropped):
        raise InputError(f"{target!r} is the target, so it cannot be dropped or give the groups.")
    tables, notes = {TRAIN: first}, list[str]()
    for origin in sorted(sources.keys() - {TRAIN}):
        texts = [name for name, own in first.columns.items() if not cells.is_numeric(own)]
        table = read_table(sources[origin], first.columns, [*texts, *spelled], target)
        table = lined_up(table, layout_of(first, target))
        if table.find(target) or (origin == TEST and data.test is not None):
            tables[origin] = table
        else:
            notes.append(f"{table.name} has no column {target!r}, and was not used.")

    labelled = labels_of(tables, target, data)
    tables = {origin: labelled.kept(origin, table) for origin, table in tables.items()}
    roles = {target: "target", **dict.fromkeys(dropped, "dropped")}
    roles |= {group: "groups"} if group else {}
    features, others = columns.survey(tables[TRAIN], first.columns.keys() - roles.keys())
    if not features:
        rest = listed(f"{name} ({kind})" for name, kind in others.items()) or "no other column"
        raise InputError(f"{first.name} has nothing to predict {target!r} from. It has {rest}.")
    matrices, remarks = zip(
        *(columns.matrix(own, features) for own in tables.values()), strict=True
    )
    notes += [note for table in tables.values() for note in table.notes]
    notes += [*labelled.notes, *_column_notes(features, others, bool(group))]
    kinds = {feature.name: feature.kind for feature in features} | others | roles
    names = {TRAIN: "row"} | {origin: SPLIT_NAMES[origin] for origin in tables.keys() - {TRAIN}}
    return Examples(
        inputs=np.concatenate(matrices) if len(matrices) > 1 else matrices[0],
        labels=labelled.labels,
        classes=labelled.classes,
        origins=np.repeat(np.array([*tables], np.int8), [*map(len, tables.values())]),
        places=np.concatenate([_places(names[own], labelled.rows[own]) for own in tables]),  # type: ignore[arg-type]
        groups=groups_of(tables, group) if group else None,
        target=target,
        columns=tuple(features),
        kinds={name: kinds[name] for name in first.columns},
        layout=layout_of(first, target),
        notes=(*notes, *(note for own in remarks for note in own)),
    )


def read_like(sources: Mapping[int, Path | pd.DataFrame], data: Data, like: Dataset) -> Examples:
    """Further rows, with the columns of a data set. If there is a test table, only its rows."""
    assert data.target is not None
    names = [data.target, *(column.name for column in like.columns)]
    texts = [column.name for column in like.columns if column.kind == "category"]
    source = sources.get(TEST, sources[TRAIN])
    table = read_table(source, names, [*texts, *_spelled(data)], data.target)
    tables = {TEST: lined_up(table, like.preprocessing["layout"])}
    labelled = labels_of(tables, data.target, data)
    tables = {TEST: labelled.kept(TEST, tables[TEST])}
    rows, notes = columns.matrix(tables[TEST], like.columns)
    return Examples(
        rows,
        labelled.labels,
        labelled.classes,
        origins=np.full(len(rows), TEST, np.int8),
        places=_places("row", labelled.rows[TEST]),  # type: ignore[arg-type]
        groups=groups_of(tables, data.groups) if data.groups else None,
        notes=(*table.notes, *labelled.notes, *notes),
    )


def _spelled(data: Data) -> list[str]:
    """The columns whose numbers are names."""
    return [own for own in (data.groups, data.task == "classification" and data.target) if own]


def _places(name: str, rows: np.ndarray) -> np.ndarray:
    numbers = rows.astype(f"S{len(str(rows[-1]))}")
    return np.strings.add(np.strings.add(f"{name}[".encode(), numbers), b"]")


def _column_notes(features: list[Column], others: dict[str, str], grouped: bool) -> Iterator[str]:
    if others:
        named = listed((f"{name} ({kind})" for name, kind in others.items()), 20)
        yield f"{counted(len(others), 'column was', 'columns were')} left out: {named}."
    for column in () if grouped else filter(columns.has_id_name, features):
        yield (
            f"Column {column.name!r} has {counted(column.distinct, 'value')} that repeat. If new "
            f"rows will have others, pass --groups {shlex.quote(column.name)}, or scores are "
            "flattered."
        )


def column_named(table: Table, name: str) -> str:
    """By its name or else by its place, counted from 0, or from -1 for the last."""
    names = [*table.columns]
    if found := table.find(name):
        return found
    if re.fullmatch(r"-?[0-9]{1,6}", name) and -len(names) <= int(name) < len(names):
        return names[int(name)]
    if not table.has_header:
        raise InputError(f"There is no column {name!r}. {no_target(table, names)}")
    raise unknown(f"column of {table.name} named", name, names)


def no_target(table: Table, names: list[str]) -> str:
    """Asks for one, with the likeliest first: those named like one, and the last."""
    values = {name: table.columns[name][:5000].value_counts() for name in names[:50] + names[-50:]}
    values = {name: own[own > 0] for name, own in values.items()}

    def promise(name: str) -> tuple[bool, ...]:
        few = len(values[name]) <= _FEW_VALUES
        return bool(_TARGET_NAME.search(name)), name == names[-1], len(values[name]) == 2, few

    def described(name: str) -> str:
        if len(values[name]) > _FEW_VALUES:
            return f"{name} ({'numbers' if cells.is_numeric(table.columns[name]) else 'texts'})"
        return f"{name} ({listed((str(own)[:30] for own in sorted(values[name].index)), 4)})"

    likely = [name for name in values if len(values[name]) > 1 and any(promise(name))]
    likely = sorted(likely, key=promise, reverse=True)[:5]
    header = (
        f"{table.name} has no header, so its columns are called 0 to {len(table.columns) - 1}. "
    )
    return (
        f"{header * (not table.has_header)}Name the column to predict with --target, or target= in "
        f"Python. Likely ones: {'; '.join(map(described, likely)) or 'none'}."
    )


def layout_of(table: Table, target: str) -> dict[str, int]:
    """What is needed to read another file like one without a header. Empty if it has one."""
    return {} if table.has_header else {"width": len(table.columns), "target": int(target)}


def lined_up(table: Table, layout: Mapping[str, int]) -> Table:
    """Without a header, columns go by their places, and only the target's may be missing."""
    if not layout:
        return table
    names = [*map(str, range(layout["width"]))]
    if table.has_header and table.columns.keys() <= set(names):
        return table
    if len(table.columns) == len(names) - 1:
        del names[layout["target"]]
    if len(table.columns) != len(names):
        raise InputError(
            f"{table.name} has {counted(len(table.columns), 'column')}. The training table had no "
            f"header, so give its {len(names)} columns in their order, with or without the target."
        )
    renamed = zip(names, table.columns.values(), strict=True)
    notes = table.notes
    if table.has_header:
        notes += (
            f"The first line of {table.name} ({listed(table.columns, 3)}) was taken for a header. "
            "Columns go by their order, since the training table had none.",
        )
    named = {name: own.rename(name) for name, own in renamed}
    return dataclasses.replace(table, columns=named, notes=notes)


@dataclasses.dataclass(frozen=True)
class Labelled:
    """The rows of some tables that have a target."""

    rows: dict[int, np.ndarray]  # by table
    labels: np.ndarray  # of all of them: numbers or, with classes, indices into those
    classes: tuple[str, ...]
    notes: list[str]

    def kept(self, key: int, table: Table) -> Table:
        return table if len(self.rows[key]) == len(table) else table.take(self.rows[key])


def labels_of(tables: Mapping[int, Table], target: str, data: Data) -> Labelled:
    given = {}
    for key, table in tables.items():
        if (name := table.find(target)) is None:
            raise InputError(
                f"{table.name} has no column {target!r}, so nothing can be scored on it. "
                "`regulax predict` takes a table without the target."
            )
        given[key] = table.columns[name]
    first = next(iter(tables))
    if cells.are_dates(given[first]) and data.task != "classification":
        raise InputError(f"The target {target!r} holds dates. Give it as numbers, such as days.")
    classes, notes = tuple[str, ...](), list[str]()
    if _are_names(given[first], tables[first].decimal, data):
        values, classes, notes = _classes(given, data)
    else:
        if len(units := {cells.units(own)[0] for own in given.values()} - {""}) > 1:
            raise InputError(f"The target {target!r} mixes units: {listed(sorted(units))}.")
        values = {key: _quantities(tables[key], own) for key, own in given.items()}
    rows = {key: np.flatnonzero(~np.isnan(own)).astype(np.int32) for key, own in values.items()}
    for key, table in tables.items():
        if not len(rows[key]):
            raise InputError(f"No row of {table.name} has a value for {target!r}.")
        if lacking := len(table) - len(rows[key]):
            subject = (
                f"{counted(lacking, 'row')} of {table.name} {'has' if lacking == 1 else 'have'}"
            )
            notes.append(f"{subject} no {target!r}, and cannot be used.")
    labels = np.concatenate([values[key][rows[key]] for key in tables])
    return Labelled(rows, labels.astype(np.int32) if classes else labels, classes, notes)


def _are_names(column: pd.Series, decimal: str | None, data: Data) -> bool:
    """Whether labels are classes that keep their spelling. Numbers may yet become classes."""
    if cells.is_numeric(column):
        return False
    texts = cells.spellings(column)[1]
    texts = texts[cells.keys(texts) != ""]
    if texts.str.fullmatch(_PLAIN_WHOLE).all():
        return not len(texts)
    if data.task == "classification":
        return True
    is_few = texts.nunique() <= _FEW_VALUES
    if (values := columns.as_numbers(column, decimal)) is None:
        if (data.task or not is_few) and (units := columns.mixed_units(column)):
            raise InputError(
                f"The target {column.name!r} mixes units: {listed(own or 'none' for own in units)}."
                " Give it in one, or pass --task classification if these are names."
            )
        return True
    if data.task:
        return False
    distinct, counts = np.unique(values[np.isfinite(values)], return_counts=True)
    if not (distinct % 1).any():
        return are_codes(distinct, counts, is_table=True)
    if is_few:
        read = pd.Series(cells.numbers(texts, decimal)[0], texts).dropna()
        read = read[~read.index.duplicated() & (read % 1 != 0)]
        if len(twins := read[read.duplicated(keep=False)].sort_values().index):
            raise InputError(
                f"The target {column.name!r} has {twins[0]} and {twins[1]}, which are one number "
                "or two classes. Pass --task regression or --task classification."
            )
    return False


def _quantities(table: Table, column: pd.Series) -> np.ndarray:
    values, strays = cells.numbers(column, table.decimal)
    if strays.any():
        raise InputError(
            f"The target {column.name!r} holds numbers, but row {strays.argmax()} of {table.name} "
            f"(from 0, below any header) has {str(column[strays.argmax()])[:40]!r}. Correct it, "
            "or pass --task classification if the labels are names."
        )
    return values


def _classes(
    given: Mapping[int, pd.Series], data: Data
) -> tuple[dict[int, np.ndarray], tuple[str, ...], list[str]]:
    """(each cell's class or NaN, the classes in their commonest spellings, notes)."""
    found = {key: cells.spellings(column) for key, column in given.items()}
    counts = [
        pd.DataFrame({"text": texts, "count": np.bincount(places % len(texts), None, len(texts))})
        for places, texts in found.values()
    ]
    counts[0]["count"] *= 2**32  # the training table's spelling goes before any other
    seen = pd.concat(counts).groupby("text", as_index=False).sum()
    seen = seen.sort_values(["count", "text"], ascending=[False, True])
    named = {name.lower() for name in data.class_names or ()}
    # Among codes such as EU and AS, NA may be one. The user is then asked.
    is_coded = len(seen) > 4 and (seen.text.str.len() <= 2).all()
    blanks = tuple(set(cells.BLANKS) - named - ({"na"} if is_coded else set()))
    how = {"missing": blanks, "cased": cells.is_cased(seen.text)}
    seen["key"] = cells.keys(seen.text, **how)  # type: ignore[arg-type]
    spelled = seen[seen.key != ""].groupby("key").text.agg(list)
    order = [*class_order(spelled.index.tolist())]
    values = {}
    for key, (places, texts) in found.items():
        numbers = pd.Index(order, "string").get_indexer(cells.keys(texts, **how))  # type: ignore[arg-type]
        values[key] = np.where(numbers < 0, np.nan, numbers)[places]
    merged = [" and ".join(map(repr, own[:3])) for own in spelled if len(own) > 1]
    notes = [f"Labels were read as one class each: {'; '.join(merged[:4])}."] if merged else []
    return values, tuple(spelled[key][0] for key in order), notes


def groups_of(tables: Mapping[int, Table], name: str) -> np.ndarray:
    """A number for each row. One whose cell is empty stands alone."""
    hashes = []
    for table in tables.values():
        if (found := table.find(name)) is None:
            raise InputError(f"{table.name} has no column {name!r} to take groups from.")
        if is_rounded(table.columns[found]):
            raise InputError(
                f"Column {name!r} of {table.name} has floats too large to tell groups apart. Give "
                "it as text or as whole numbers."
            )
        places, texts = cells.spellings(table.columns[found])
        keys = cells.keys(texts, cells.BLANKS)
        hashes.append(
            np.where(keys == "", 0, pd.util.hash_pandas_object(keys, index=False))[places]
        )
    joined = np.concatenate(hashes)
    return np.where(joined == 0, np.arange(len(joined), dtype=np.uint64), joined)
