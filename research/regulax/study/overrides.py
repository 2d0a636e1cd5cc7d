"""`--set training.epochs=10`: changing any field of a study by its path."""

import ast
import dataclasses
import functools
import importlib
from collections.abc import Iterable, Mapping
from typing import Any

from regulax.config.forms import as_python
from regulax.data import Data
from regulax.errors import InputError, unknown
from regulax.regularizers.base import in_order
from regulax.study.arms import Arm, as_arm
from regulax.study.study import Study

_WORDS = {"true": True, "false": False, "none": None}
_ABSENT = object()
_PARTS = ("training", "model", "data")  # of which an arm may have its own


def overridden(study: Study, settings: Iterable[str]) -> Study:
    for text in settings:
        # An arm's name may have the sign too, as rate=0.5 does.
        named = (own for name in study.arms if text.startswith(own := f"arms.{name}."))
        start = max(named, key=len, default="")
        path, equals, written = (own.strip() for own in text.removeprefix(start).partition("="))
        path = start + path
        try:
            if not (path and equals):
                raise InputError("Write it as PATH=VALUE, such as training.epochs=10.")
            study = _set(study, path, _value(written))
        except (InputError, TypeError) as error:
            raise InputError(f"--set {text}: {error}") from None
    return study


def _set(study: Study, path: str, value: Any) -> Study:
    part, _, rest = path.partition(".")
    if part in _PARTS and rest:
        # An arm with a whole one of its own follows too, unless it differs in that very field.
        arms, wholes = dict(study.arms), [study] if part == "training" else study.settings
        usual = [_read(own, path) for own in wholes]
        for name, arm in study.rows.items():
            if (own := _read(arm, path)) is not _ABSENT and own in usual:
                arms[name] = _changed(arm, path, value)
        study = dataclasses.replace(study, arms=arms)
    return _changed(study, path, value)


def _read(whole: Any, path: str) -> Any:
    return functools.reduce(lambda own, name: getattr(own, name, _ABSENT), path.split("."), whole)


def _changed(whole: Any, path: str, value: Any, field: str = "") -> Any:
    if not path:
        return value
    if isinstance(whole, Mapping):
        # A name may hold dots, as rate=0.5 does.
        keys = [key for key in whole if f"{path}.".startswith(f"{key}.")]
        if not keys and (field not in ("data", "model") or not whole):
            if field == "arms":
                raise unknown("arm", path.partition(".")[0], whole)
            return {**whole, path: value}
        paths = {max(keys, key=len): path[len(max(keys, key=len)) + 1 :]} if keys else {}
        inner = as_arm if field == "arms" else lambda own: own
        changes = paths or dict.fromkeys(whole, path)  # every data set, or every model
        return {
            **whole,
            **{k: _changed(inner(whole[k]), p, value, field) for k, p in changes.items()},
        }
    if field == "data" and not dataclasses.is_dataclass(whole):
        whole = Data(whole)
    name, _, rest = path.partition(".")
    if not dataclasses.is_dataclass(whole) or isinstance(whole, type):
        raise InputError(f"{as_python(whole)} has no field {name!r}: give it a whole new value.")
    if isinstance(whole, Arm):
        return _changed_arm(whole, name, rest, value)
    fields = [own.name for own in dataclasses.fields(whole) if own.name != "parent"]
    if name not in fields:
        raise unknown(f"field of {type(whole).__name__} named", name, fields)
    return dataclasses.replace(whole, **{name: _changed(getattr(whole, name), rest, value, name)})


def _changed_arm(arm: Arm, name: str, rest: str, value: Any) -> Arm:
    """By the name of a method, by a field that only one of its methods has, or by a part."""
    if name in _PARTS:
        if rest and not dataclasses.is_dataclass(getattr(arm, name)):
            for key in reversed(rest.split(".")):
                value = {key: value}
            return dataclasses.replace(arm + Arm(**{name: value}), levels=arm.levels)
        return dataclasses.replace(arm, **{name: _changed(getattr(arm, name), rest, value, name)})
    methods = in_order(arm.regularizers)
    having = [key for key, own in methods.items() if name in vars(own)]
    if name not in methods and len(having) == 1:
        name, rest = having[0], ".".join(filter(None, (name, rest)))
    if name not in methods:
        raise unknown("method of that arm named", name, [*methods, *_PARTS])
    methods[name] = _changed(methods[name], rest, value)
    return dataclasses.replace(arm, regularizers=tuple(methods.values()))


def _value(text: str) -> Any:
    """A literal, a call such as `rx.SGD(0.1)`, or else the text itself. No other code is run."""

    def built(node: ast.expr) -> Any:
        if isinstance(node, ast.Tuple | ast.List):
            return tuple(map(built, node.elts))
        if not isinstance(node, ast.Call):
            return ast.literal_eval(node)
        found: Any = importlib.import_module("regulax")
        names = ast.unparse(node.func).removeprefix("rx.").split(".")
        if names[0] == "models" or names[0] in found.models.__all__:
            found, names = found.models, names[names[0] == "models" :]
        if names[0] not in found.__all__ or names[1:] not in ([], ["tuned"]) or names[0].islower():
            raise unknown(
                "class", ".".join(names), filter(lambda n: not n.islower(), found.__all__)
            )
        make = getattr(found, names[0]).tuned if names[1:] else getattr(found, names[0])
        return make(*map(built, node.args), **{str(k.arg): built(k.value) for k in node.keywords})

    if text.lower() in _WORDS:
        return _WORDS[text.lower()]
    try:
        return built(ast.parse(text, mode="eval").body)
    except InputError:
        raise
    except (SyntaxError, ValueError, AttributeError):
        return text
