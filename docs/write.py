"""Write the reference pages from the code, and the catalogue's names into the package's stub.

make docs
"""

import dataclasses
import functools
import inspect
import re
import subprocess
import sys
import textwrap
from collections import defaultdict
from pathlib import Path

import typer

import regulax as rx
from regulax import report
from regulax.cli.main import app
from regulax.regularizers.catalogue import card, catalogue

ROOT = Path(__file__).resolve().parents[1]
STUB = "research/regulax/__init__.pyi"
MARK = "# The catalogue. `make docs` writes the rest of this file.\n"
NOTICE = "<!-- Written by `make docs` from the code. Edit the docstrings, or docs/write.py. -->"

# Each heading of the API page, and the packages whose names stand under it.
HEADINGS = {
    "Studies": ("study",),
    "Ranges and fields": ("config",),
    "Data": ("data",),
    "Models": ("models",),
    "Running": ("api", "execution", "devices"),
    "Results": ("report",),
    "Predicting": ("deploy"),
    "Writing a regularizer": ("regularizers", "testing"),
    "Training and scoring": ("training",),
    "Other names": (),
}
# Users get these from regulax, so their constructors are not shown.
RETURNED = ("Classifier", "Predictor", "Regressor", "Results", "Trained")
# Documented for those who read the source, and no promise to users.
INTERNAL = {"at", "edge", "extremes", "opened", "loading_key", "size", "places", "is_plain"}
INTERNAL |= {"class_names", "reading"}
INTERNAL |= {"declared", "marks", "value", "cut", "output_shape", "stem", "variables_of", "pinned"}

API = """# Python API

The names below are available after `import regulax as rx` and `from regulax import report`. Bad
input raises `rx.InputError`. The regularizers have their own page, the [catalogue](catalogue.md),
and so have the [options of `rx.run`](running.md#options)."""

COMMANDS = """# Commands

`regulax COMMAND --help` prints the same options. [Running](running.md) explains those that say
where and how a study is computed, and lists the exit statuses."""

CATALOGUE = """# The catalogue

This page has a card for each regularizer, and `regulax methods NAME` prints the same card. A card's
heading is the method's name in `regulax ablate --methods`. "Tuned" lists the ranges that `.tuned()`
fills in. A method that cannot act on a model or data set is refused, with the reason.

`rx.Dropout(sites="conv1")` acts at one layer only. `sites=` takes layer names (`"conv1"`), sites
(`"conv1:preactivation"`, `"input"`) or patterns (`"block*"`); by default a method goes where the
model suggests. `layers=` takes layer names or patterns, and by default means every kernel.
[Models and training](models.md#layers-and-sites) lists each model's names."""


def page(*parts):
    text = "\n\n".join(part.strip("\n") for part in parts if part)
    # Outside code, Markdown would take the <name> of runs/<name> for a tag, and hide it.
    text = re.sub(r"(```.*?```|`[^`]*`)|<(?=\w)", lambda m: m[1] or "&lt;", text, flags=re.DOTALL)
    return f"{NOTICE}\n\n{text}\n"


def filled(text, indent=""):
    options = {"break_long_words": False, "break_on_hyphens": False}
    return textwrap.fill(text, 100, subsequent_indent=indent, **options)


def docstring(thing):
    """Its own docstring in Markdown, with each Google-style section as a list or a sentence."""

    def section(match):
        title, body = match[1], textwrap.dedent(match[2])
        if title.startswith("Example"):
            return f"```text\n{body.strip()}\n```\n"
        if title in ("Returns", "Yields"):
            return filled(f"{title}: {' '.join(body.split())}") + "\n"
        lines = [f"{title}:", ""]
        for entry in re.split(r"\n(?=\S)", body.strip()):
            names, colon, text = " ".join(entry.split()).partition(": ")
            names = re.sub(r"[^, ]+", r"`\g<0>`", names) if colon else names
            lines.append(filled(f"- {names}{colon}{text}", "  "))
        return "\n".join(lines) + "\n"

    text = inspect.cleandoc(thing.__doc__ or "")
    if text.startswith(f"{getattr(thing, '__name__', None)}("):  # made up by dataclass
        return ""
    return re.sub(r"(?m)^(\w+):\n((?: +.+\n)+)", section, text + "\n").strip()


def shown(value):
    """A default value, without the address that a function's repr has."""
    if inspect.isroutine(value) or inspect.isclass(value):
        return f"{value.__module__.partition('.')[0]}.{value.__name__}"
    return repr(value)


def signature(name, thing):
    """Without annotations, whose text differs between versions of Python."""
    function, factories, hidden = thing, {}, {"self", "cls", "_", "_cls"}
    if inspect.isclass(thing):
        function = thing.__new__ if issubclass(thing, tuple) else thing.__init__
        if not inspect.isfunction(function) or thing.__name__ in RETURNED:
            return name
    if dataclasses.is_dataclass(thing):
        fields = dataclasses.fields(thing)
        factories = {f.name: f.default_factory for f in fields if callable(f.default_factory)}
        if any(field.name == "parent" for field in fields):  # linen adds these to every module
            hidden |= {"parent", "name"}
    words = []
    for p in inspect.signature(function).parameters.values():
        if p.name in hidden:
            continue
        if p.kind is p.KEYWORD_ONLY and not any(word.startswith("*") for word in words):
            words.append("*")
        stars = {p.VAR_POSITIONAL: "*", p.VAR_KEYWORD: "**"}.get(p.kind, "")
        default = factories[p.name]() if p.name in factories else p.default
        words.append(stars + p.name + ("" if default is p.empty else f"={shown(default)}"))
    return f"{name}({', '.join(words)})"


def members(cls, public):
    """The documented methods and properties that no public base class shows already."""
    told = {name for base in cls.__mro__[1:] if base in public for name in dir(base)}
    told |= INTERNAL | ({"tuned"} if cls is rx.Metric else set())
    for base in (base for base in cls.__mro__ if base.__module__.startswith("regulax.")):
        for name, member in vars(base).items():
            member = getattr(member, "__func__", member)
            is_property = isinstance(member, property | functools.cached_property)
            is_method = inspect.isfunction(member) and name not in inspect.get_annotations(base)
            if name in told or name[0] == "_" or not (is_property or is_method):
                continue
            if text := docstring(member):
                told.add(name)
                called = name if is_property else signature(name, member)
                first, _, rest = text.partition("\n\n")
                item = filled(f"- `{called}`: {' '.join(first.split())}", "  ")
                yield f"{item}\n\n{textwrap.indent(rest, '  ')}\n" if rest else item


def api():
    head = (ROOT / STUB).read_text("utf-8").partition(MARK)[0]
    outside = [name for name in rx.__all__ if re.search(rf"\b{name}\b", head)]
    public = defaultdict(list)
    for prefix, module, names in (
        ("rx", rx, outside),
        ("rx.models", rx.models, rx.models.__all__),
        ("rx.testing", rx.testing, ["check"]),
        ("report", report, report.__all__),
    ):
        for name in sorted(names):
            if callable(thing := getattr(module, name)):
                public[thing].append(f"{prefix}.{name}")
    heading_of = {package: title for title, packages in HEADINGS.items() for package in packages}
    sections = {title: [] for title in HEADINGS}
    for thing, names in public.items():
        called = signature(names[0], thing)
        listed = "\n".join(members(thing, public)) if inspect.isclass(thing) else ""
        sections[heading_of.get(thing.__module__.split(".")[1], "Other names")] += [
            "### " + ", ".join(f"`{name}`" for name in names),
            f"```text\n{filled(called, '    ')}\n```" if called != names[0] else "",
            docstring(thing),
            listed and f"Members:\n\n{listed}",
        ]
    used = {title: parts for title, parts in sections.items() if parts}
    contents = "\n".join(f"- [{title}](#{title.lower().replace(' ', '-')})" for title in used)
    return page(API, contents, *(p for title, own in used.items() for p in (f"## {title}", *own)))


def placeholder(parameter):
    return parameter.metavar or parameter.name.upper() + "..." * (parameter.nargs == -1)


def row(parameter):
    if parameter.param_type_name == "argument":
        name = placeholder(parameter)
    else:
        name = ", ".join(parameter.opts + parameter.secondary_opts)
        name += "" if parameter.is_flag else f" {placeholder(parameter)}"
    default = parameter.default
    default = "" if default is None or default is False else f"`{default}`"
    cells = (f"`{name}`", default, parameter.help or "")
    return "| " + " | ".join(cell.replace("|", r"\|") for cell in cells) + " |"


def table(rows):
    return "\n".join(["| Name | Default | Meaning |", "|---|---|---|", *rows]) if rows else ""


def commands():
    """An option that several commands take is listed once, below the commands."""
    found = typer.main.get_command(app).commands
    takers, shared, parts = defaultdict(list), defaultdict(list), []
    for name, command in found.items():
        for option in (p for p in command.params if p.param_type_name == "option"):
            takers[row(option)].append(name)
    for line, names in takers.items():
        if len(names) > 1:
            shared[f"Options of {', '.join(names[:-1])} and {names[-1]}", *names].append(line)
    for name, command in found.items():
        arguments = [p for p in command.params if p.param_type_name == "argument"]
        usage = [placeholder(p) if p.required else f"[{placeholder(p)}]" for p in arguments]
        usage += ["[OPTIONS]"] * (len(command.params) > len(arguments))
        own = [row(p) for p in command.params if len(takers.get(row(p), ())) < 2]
        links = [
            f"[{title.lower()}](#{title.lower().replace(',', '').replace(' ', '-')})"
            for title, *names in shared
            if name in names
        ]
        parts += [f"## {name}", f"```text\n{' '.join(['regulax', name, *usage])}\n```"]
        parts += [inspect.cleandoc(command.help or ""), table(own)]
        parts += ["It also takes the " + ",\nand the ".join(links) + "."] * bool(links)
    for (title, *_), rows in shared.items():
        parts += [f"## {title}", table(rows)]
    return page(COMMANDS, *parts)


def stub():
    """The stub with an import for each method, which ruff sorts and joins."""
    head = (ROOT / STUB).read_text("utf-8").partition(MARK)[0]
    imports = "".join(
        f"from {cls.__module__.removeprefix('regulax')} import {cls.__name__} as {cls.__name__}\n"
        for cls in catalogue().values()
    )
    ruff = [sys.executable, "-m", "ruff", "check", "-q", "--select=I", "--fix"]
    ruff.append(f"--stdin-filename={STUB}")
    return subprocess.check_output(ruff, input=head + MARK + imports, cwd=ROOT, encoding="utf-8")


FILES = {
    "docs/api.md": api,
    "docs/commands.md": commands,
    "docs/catalogue.md": lambda: page(CATALOGUE, *map(card, catalogue().values())),
    STUB: stub,
}

if __name__ == "__main__":
    for path, text in FILES.items():
        (ROOT / path).write_text(text(), "utf-8")
