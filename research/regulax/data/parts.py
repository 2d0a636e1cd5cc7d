"""Decoding images straight to disk, in parts that outlive a killed load.

The rows' order and their common form are known only once all are decoded. So each part is first
kept as it comes, and then moved to its places in the inputs, which needs the disk only once.
Whatever an earlier load has left is checked before it is used, and made again if it is damaged.
"""

import itertools
import math
import zlib
from collections import Counter
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

import numpy as np

from regulax.data import entries, images, scratch, threads
from regulax.data.dataset import blank_inputs, moments_of, read_rows, write_rows
from regulax.data.images import Form, Images
from regulax.wording import counted

_PART_IMAGES, _PART_PIXELS = 256, 2**21


class Parts:
    """The decoded images of the cache entry in `folder`, with their `facts` in the given order."""

    def __init__(
        self, given: Images, places: Sequence[str], form: Form, folder: Path, progress: bool
    ) -> None:
        self._given, self._places, self._form = given, places, form
        self._folder, self._progress = folder, progress
        count, step = len(given), max(1, min(_PART_IMAGES, _PART_PIXELS // math.prod(form.size)))
        self._parts = [range(start, min(start + step, count)) for start in range(0, count, step)]
        self._allowed = 0  # the bytes of a row for which there is room
        self.facts, lacking = scratch.empty((count,), form.facts), []
        for part in self._parts:
            if stored := _read(self._file(part, "facts")):
                self.facts[part.start : part.stop] = np.frombuffer(stored, form.facts)
            else:
                lacking.append(part)
        self._decode(lacking, progress)
        self.shape, self.dtype = images.common_form(self.facts, form)
        self.deep_white = images.deep_white_of(self.facts)
        self._make_room(math.prod(self.shape) * self.dtype.itemsize)

    @property
    def sizes(self) -> Counter[images.Size]:
        """Of the originals."""
        return Counter(zip(*self.facts["size"].T.tolist(), strict=True))

    def write(self, order: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """(the entry's inputs, each row's digest, each row's moments), with the rows in `order`."""
        inputs = blank_inputs(self._folder, (len(order), *self.shape), self.dtype)
        homes, digests = order.argsort(), np.empty(len(order), images.DIGEST)
        moments = np.empty((len(order), 2, self.shape[-1]))

        def move(part: range) -> None:
            own, receipt = homes[part.start : part.stop], self._file(part, "moved")
            before = _read(receipt)
            rows = read_rows(inputs, own) if before else None
            if rows is None or images.digests(rows).tobytes() != before:
                write_rows(inputs, own, rows := self._rows(part))
            digests[own], moments[own] = images.digests(rows), moments_of(rows)
            _write(receipt, digests[own].tobytes())
            self._file(part, "rows").unlink(missing_ok=True)

        label, is_large = "Storing images" * self._progress, inputs[0].nbytes >= threads.LARGE
        list(threads.each(move, self._parts, label, is_large))
        return inputs, digests, moments

    def _decode(self, parts: list[range], progress: bool) -> None:
        wanted = [*itertools.chain(*parts)]
        results = images.prepare(self._given, self._places, self._form, wanted, progress)
        with closing(results):
            for part in parts:
                rows, facts = zip(*itertools.islice(results, len(part)), strict=True)
                self._make_room(max(row.nbytes for row in rows))
                self.facts[part.start : part.stop] = own = np.array([*facts], self._form.facts)
                _write(self._file(part, "rows"), b"".join(row.tobytes() for row in rows))
                _write(self._file(part, "facts"), own.tobytes())

    def _rows(self, part: range) -> np.ndarray:
        """In the form that all share."""
        if not (content := _read(file := self._file(part, "rows"))):
            self._decode([part], progress=False)
            content = _read(file)
        rows, done = [], 0
        for run in self._runs(part):
            shape, dtype = (len(run), *self._form.size, run["channels"][0]), run["dtype"][0]
            own = np.ndarray(shape, dtype, content, done)
            rows.append(images.unified(own, self.shape[-1], self.dtype, self.deep_white))
            done += own.nbytes
        return np.concatenate(rows)

    def _runs(self, part: range) -> list[np.ndarray]:
        """Its facts, cut where the channels or the depth change."""
        facts = self.facts[part.start : part.stop]
        kinds = facts[["channels", "dtype"]]
        return np.split(facts, np.flatnonzero(kinds[1:] != kinds[:-1]) + 1)

    def _make_room(self, row: int) -> None:
        """For all rows, as soon as one shows how large they will be."""
        if row > self._allowed:
            count, (height, width) = len(self._given), self._form.size
            # While rows are moved, each may leave a block of the disk half filled.
            block = getattr(self._folder.stat(), "st_blksize", 0)
            each = row + min(row, block) + self._form.facts.itemsize
            what = f"{counted(count, 'image')} of {height} x {width} pixels"
            entries.make_room(count * each, what, self._folder, "Choose a smaller image_size.")
            self._allowed = row

    def _file(self, part: range, kind: str) -> Path:
        return self._folder / entries.UNFINISHED / f"{part.start}.{kind}"


def _write(file: Path, content: bytes) -> None:
    with file.open("wb") as opened:
        opened.writelines([zlib.crc32(content).to_bytes(4), content])


def _read(file: Path) -> bytes:
    """Nothing, unless all that was written is there."""
    try:
        with file.open("rb") as opened:
            checksum, content = opened.read(4), opened.read()
    except FileNotFoundError:
        return b""
    return content if zlib.crc32(content).to_bytes(4) == checksum else b""
