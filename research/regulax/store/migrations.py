"""Files of format 1, brought up to date in memory. They are never changed on disk."""

import ast
import contextlib
import shlex
from collections.abc import Callable
from typing import Any

from regulax.config.forms import Form, written
from regulax.store.manifest import ArmEntry
from regulax.store.record import Record

Json = dict[str, Any]

# Name, title, heading, direction, whether it is a fraction, and whether it is balanced.
_METRICS = [
    ("accuracy", "accuracy", "Accuracy", True, True, False),
    ("balanced_accuracy", "balanced accuracy", "Bal. acc.", True, True, True),
    ("loss", "log loss", "Log loss", False, False, False),
    ("calibration_error", "calibration error", "Calib. error", False, True, False),
]
_FLAGS = ("refit", "no_test", "dry_run", "distributed", "slurm", "stream", "no_stream")
_NUMBERS = dict.fromkeys(("seeds", "epochs", "trials", "per_class"), int)


def record(old: Json) -> Json:
    scores = {}
    for part in filter(old.get, ("train", "validation", "test")):
        stored = old[part]
        bits = {"dtype": "|b1", "text": stored["correct_bits"]}
        scores[part] = stored | {
            "values": {name: stored[name] for name, *_ in _METRICS},
            "count": sum(stored["class_counts"]),
            "marks": {"accuracy": bits, "balanced_accuracy": bits} if bits["text"] else {},
        }
    if (chosen := old["selection"]) and chosen.items() - scores["validation"]["values"].items():
        scores["crossed"] = {"values": chosen, "count": scores["validation"]["count"]}
    settings = {name: _form(text) for name, text in old["settings"].items()}
    return old | {"settings": settings, "scores": scores}


def manifest(old: Json, read: Callable[[str], Record | None]) -> Json:
    fields = ("name", "title", "heading", "higher_is_better", "is_fraction", "balanced")
    metrics = {row[0]: dict(zip(fields, row, strict=True)) for row in _METRICS}
    for setting in old["settings"]:
        if groups := setting["test_groups"]:
            # They were those of the setting's own test set, which an arm without changes has.
            arms = sorted(setting["arms"], key=lambda arm: bool(arm["changes"]))
            records = (read(run) for arm in arms for run in arm["runs"].values())
            examples = next((r.test.examples for r in records if r and r.test), "")
            setting["groups"] = {examples: groups}
        if setting["base"] and setting["base"][-1].endswith(" unless replaced"):
            setting["normalization"] = _form(setting["base"].pop().removesuffix(" unless replaced"))
        setting |= {name: _form(setting[name]) for name in ("data", "model", "training", "base")}
        setting |= {"metric": metrics[setting["metric"]], "task_metrics": [*metrics.values()]}
        for arm in setting["arms"]:
            setting["search"] = "once" if arm["ranges"] or arm["trials"] else setting.get("search")
            _upgrade_arm(arm, old["tested"], arm is setting["arms"][-1])
    return old | {"invocation": _invocation(old["command"])}


def _upgrade_arm(arm: Json, tested: bool, is_last: bool) -> None:
    def value(level: Any) -> Form:  # what was no number or text was written as Python
        return _form(level) if isinstance(level, str) and "(" in level else level

    kinds = {"Data": "data", "Training": "training"}
    arm["changes"] = {kinds.get(t.partition("(")[0], "model"): _form(t) for t in arm["changes"]}
    arm["methods"] = _form(arm["methods"])
    arm["tests"] = {seed: {"test": "test"} for seed in arm["runs"] if tested}
    for tuned in arm["ranges"].values():
        tuned |= {"range": _form(tuned["text"]), "chosen": value(tuned["chosen"])}
        if tuned["text"] == "the recipe's search":
            tuned["range"] = None
    arm["is_recipe"] = arm["name"] == "recipe" and is_last and bool(arm["ranges"] or arm["trials"])
    for trial in arm["trials"]:
        trial["values"] = {path: value(level) for path, level in trial["values"].items()}


def implied_values(arm: ArmEntry) -> Json:
    """`EarlyStopping.tuned()` watched the loss then, so a table's patience holds only for that."""
    rules = [form for form in arm.methods if form.get("class") == "EarlyStopping"]
    if not (rules and "early_stopping.patience" in arm.ranges):
        return {}
    return {"early_stopping.monitor": rules[0]["fields"].get("monitor", "validation_loss")}


def checkpoint_notes(old: Json) -> Json:
    """A checkpoint's notes. They held no decisions of stopping rules: a replay fills those in."""
    names = ("examples", "objective", "penalty", "steps", "gradient_norm")
    halves = [{f"validation_{n}": half[n] for n, *_ in _METRICS[:3]} for half in old["halves"]]
    return old | {"totals": dict(zip(names, old["sums"], strict=True)), "halves": halves}


def _form(text: Any) -> Form:
    """The form of a value that format 1 wrote as Python, which is parsed and never run."""

    def form(node: Any) -> Form:
        if isinstance(node, ast.Call):
            call: Json = {"class": ast.unparse(node.func)}
            call |= {"fields": {named.arg: form(named.value) for named in node.keywords}}
            return call | ({"args": [*map(form, node.args)]} if node.args else {})
        if isinstance(node, ast.Tuple):
            return [*map(form, node.elts)]
        if isinstance(node, ast.Dict):
            return {"items": dict(zip(map(form, node.keys), map(form, node.values), strict=True))}
        is_plain = isinstance(node, ast.Constant | ast.UnaryOp)
        return ast.literal_eval(node) if is_plain else {"code": ast.unparse(node)}

    if isinstance(text, list):
        return [*map(_form, text)]
    with contextlib.suppress(SyntaxError, ValueError, TypeError):
        if written(parsed := form(ast.parse(text, mode="eval").body)) == text:
            return parsed
    return {"code": text}


def _invocation(line: str) -> Json | None:
    if not line.startswith(("regulax run ", "regulax ablate ")):
        return None
    _, command, *rest = shlex.split(line)
    options: Json = {}
    for word in (words := iter(rest)):
        name, equals, value = word.removeprefix("--").partition("=")
        name = name.replace("-", "_")
        if not word.startswith("--"):
            options["file" if command == "run" else "source"] = word
        elif name in _FLAGS:
            options[name.replace("no_stream", "stream")] = name != "no_stream"
        elif name:
            kind = float if name in ("validation", "label_noise") else _NUMBERS.get(name, str)
            options[name] = kind(value if equals else next(words))
    return {"command": command, "options": options}
