"""Wall and CPU seconds of every feature, through the command line and through Python.

    python experiments/benchmarks/features [FEATURE ...] [--sizes small large] [--against DIR]

A FEATURE is the start of a name in cases.py, such as `load` or `ablate-head`. Photos need scene15
under $REGULAX_DATA. Each timing is a new process, from its start to its end, and counts the CPU
seconds of its workers too. The same command goes on where it stopped. On two cores, all the small
inputs take minutes, and the large studies hours.

Against another source tree, the two take turns. A speed-up is the median of that tree's seconds
over this one's, and is blank where the case fails there.
"""

import argparse
import compileall
import functools
import hashlib
import json
import os
import re
import shutil
import subprocess
import sys
import time
from pathlib import Path

import inputs
import numpy as np
from cases import cases

HERE = Path(__file__).resolve().parents[3]
WAYS = {"command": "Command", "python": "Python"}


class Bench:
    """Every process runs in the folder `now`, which holds its cache too."""

    def __init__(self, folder):
        self.folder, self.now, self.log = folder, folder / "now", folder / "log.jsonl"
        lines = self.log.read_text().splitlines() if self.log.exists() else []
        self.known = {tuple(key): seconds for *key, seconds in map(json.loads, lines)}

    def seconds(self, tree, size, case, way, repeat):
        """(wall, CPU), or None if it fails there. An edit to the tree or the case times it anew."""
        key = version(tree), size, getattr(case, way), case.after, repeat
        if key not in self.known or (self.known[key] is None and tree == HERE):
            # A rerun repeats itself, in its own way.
            first = (
                (getattr(case, way), way) if case.after == case.command else (case.after, "command")
            )
            ready = self._restore(tree, size, *first)
            self.known[key] = self._run(tree, size, getattr(case, way), way) if ready else None
            with self.log.open("a") as log:
                print(json.dumps([*key, self.known[key]]), file=log)
        return self.known[key]

    def _restore(self, tree, size, command, way):
        """Make `now` as that command leaves it, and say whether that worked."""
        saved = self.folder / "after" / digest(f"{version(tree)} {size} {command}".encode())
        shutil.rmtree(self.now, ignore_errors=True)
        if saved.exists():
            return shutil.copytree(saved, self.now)
        self.now.mkdir(parents=True)
        if command and not self._run(tree, size, command, way):
            return False
        saved.parent.mkdir(exist_ok=True)
        self.now.rename(saved)
        return self._restore(tree, size, command, way)

    def _run(self, tree, size, text, way):
        text = re.sub(r"\$(\w+)", lambda match: self._input(match[1], size), text)
        words = ["-m", "regulax", *text.split()]
        words = words if way == "command" else ["-c", f"import regulax as rx\n{text}"]
        places = {"PYTHONPATH": tree / "research", "REGULAX_CACHE": self.now / "cache"}
        before, began = os.times(), time.perf_counter()
        done = subprocess.run(
            [sys.executable, *words], cwd=self.now, env=os.environ | places, capture_output=True
        )
        wall, cpu = time.perf_counter() - began, sum(os.times()[2:4]) - sum(before[2:4])
        if done.returncode and tree == HERE:
            print(text, done.stderr.decode()[-2000:], sep="\n", file=sys.stderr)
        return None if done.returncode else (wall, cpu)

    def _input(self, name, size):
        path = self.folder / size / name.replace("_", ".")
        if not path.exists():
            shutil.rmtree(drafts := path.parent / "drafts", ignore_errors=True)
            drafts.mkdir(parents=True)
            getattr(inputs, name)(drafts / path.name, size == "large")
            (drafts / path.name).rename(path)
        return f"../{size}/{path.name}"


def digest(content):
    return hashlib.sha256(content).hexdigest()[:12]


@functools.cache
def version(tree):
    # An installed package has its bytecode.
    compileall.compile_dir(tree / "research", quiet=1)
    return digest(b"".join(map(Path.read_bytes, sorted(tree.glob("research/**/*.py")))))


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("features", nargs="*", default=[""], metavar="FEATURE")
    parser.add_argument("--sizes", nargs="+", choices=["small", "large"], default=["small"])
    parser.add_argument("--ways", nargs="+", choices=WAYS, default=[*WAYS])
    parser.add_argument("--against", type=Path, metavar="DIR", help="another source tree")
    parser.add_argument("--repeats", type=int, help="by default 1, or 3 against another tree")
    parser.add_argument("--out", type=Path, default=Path("runs/features"), help="inputs and log")
    given = parser.parse_args()
    trees = [HERE, given.against.resolve()] if given.against else [HERE]
    if not (trees[-1] / "research/regulax").is_dir():
        parser.error(f"{given.against} has no research/regulax")
    chosen = [
        (name, size, case)
        for size in given.sizes
        for name, case in cases(size == "large").items()
        if name.startswith(tuple(given.features))
    ]
    if not chosen:
        parser.error(f"choose features from {', '.join(cases(False))}")
    bench, repeats = Bench(given.out.resolve()), given.repeats or (3 if given.against else 1)
    columns = ["wall / CPU seconds", "speed-up"][: len(trees)]
    headings = [f"{WAYS[way]}: {column}" for way in given.ways for column in columns]
    print(row("Feature", "Input", *headings), "|---" * (2 + len(headings)) + "|", sep="\n")
    failed = False
    for name, size, case in chosen:
        cells = []
        for way in given.ways:
            timed = [
                [bench.seconds(tree, size, case, way, n) for tree in trees] for n in range(repeats)
            ]
            ours, theirs = [own[0] for own in timed], [own[-1] for own in timed]
            failed |= not all(ours)
            cells.append(medians(ours, 1) if all(ours) else "failed")
            if given.against:
                cells.append(medians(np.divide(theirs, ours), 2) if all(ours + theirs) else "")
        print(row(name, size, *cells), flush=True)
    sys.exit(failed)


def medians(pairs, decimals):
    return " / ".join(f"{median:.{decimals}f}" for median in np.median(pairs, axis=0))


def row(*cells):
    return f"| {' | '.join(cells)} |"


if __name__ == "__main__":
    main()
