"""What a frozen stem makes of a data set. It is computed once, and cached like decoded data."""

import functools
import itertools
import math
import os
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import jax
import numpy as np
from rich.console import Console
from rich.markup import escape
from rich.progress import Progress

from regulax.config.forms import to_form
from regulax.data import Dataset, entries, read_rows
from regulax.data.entries import make_room
from regulax.devices.compiled import use_cache
from regulax.execution.identity import STEM_VERSION
from regulax.models.pretrained import Pretrained
from regulax.platforms import Do, jit, tactics
from regulax.regularizers.base import Regularizer
from regulax.regularizers.ops.views import View, seen_as
from regulax.wording import counted

_LOG_SECONDS = 30


class Cached(NamedTuple):
    """A file with a stem's outputs for every example, and then for each further view."""

    model: Pretrained
    views: tuple[View, ...]  # beyond the plain one
    viewed: int  # how many examples, from the first, have those

    def offsets(self, methods: tuple[Regularizer, ...], examples: int) -> dict[int, float]:
        """The chance of each view in training, by the row at which it starts."""
        starts = {(): 0} | {view: examples + n * self.viewed for n, view in enumerate(self.views)}
        return {starts[view]: p for view, p in _chances(methods).items()} if self.views else {}


def cached(
    dataset: Dataset, model: Pretrained, methods: tuple[Regularizer, ...], rows: np.ndarray
) -> Cached | None:
    """For a run that trains on those rows. None if its stem must run in every step."""
    if not model.cut or any(m.has("on_batch") and m.views() is None for m in methods):
        return None
    views = tuple(sorted(filter(None, _chances(methods))))
    viewed = dataset.untested if rows.max() < dataset.untested else len(dataset.labels)
    return Cached(model, views, viewed * bool(views))


def _chances(methods: tuple[Regularizer, ...]) -> dict[View, float]:
    found: dict[View, float] = {}
    for picks in itertools.product(*(own.items() for m in methods if (own := m.views()))):
        view = tuple(name for names, _ in picks for name in names)
        found[view] = found.get(view, 0.0) + math.prod(chance for _, chance in picks)
    return {view: chance for view, chance in found.items() if chance}


def outputs(dataset: Dataset, wanted: Cached, title: str, progress: bool, do: Do) -> entries.Lease:
    """On a folder with inputs.npy."""
    model, title = wanted.model, f"{title} through {Path(wanted.model.source).name}"
    key = STEM_VERSION, dataset.fingerprint, dataset.scale, to_form(model.architecture), model.cut

    def of_view(view: View, count: int) -> entries.Lease:
        label = f"{title} ({', '.join(view)})" if view else title
        images = Path(dataset.inputs.filename), dataset.scale  # type: ignore[attr-defined]
        work = functools.partial(_compute, *images, model, view, count, label * progress)
        return entries.lease((key, view, count), label, lambda to: do(functools.partial(work, to)))

    parts = [of_view((), len(dataset.labels)), *(of_view(v, wanted.viewed) for v in wanted.views)]

    def join(folder: Path) -> None:
        arrays = [np.load(part.folder / "inputs.npy", mmap_mode="r") for part in parts]
        shape = sum(map(len, arrays)), *arrays[0].shape[1:]
        np.concatenate(
            arrays, out=np.lib.format.open_memmap(folder / "inputs.npy", "w+", "f4", shape)
        )

    return entries.lease((key, *wanted[1:]), f"{title}, joined", join) if wanted.views else parts[0]


def _compute(
    file: Path, scale: float, model: Pretrained, view: View, count: int, label: str, folder: Path
) -> None:
    use_cache()
    inputs = np.load(file, mmap_mode="r")
    frozen = jax.device_put(model.variables_of("frozen"))
    size = max(1, min(tactics().stem_pixels // math.prod(inputs.shape[1:3]), count))
    stem = jit(lambda frozen, x: model.stem(frozen, seen_as(view, x.astype("f4") * scale)))
    example = jax.ShapeDtypeStruct((size, *inputs.shape[1:]), inputs.dtype)
    shape = count, *stem.eval_shape(frozen, example).shape[1:]
    make_room(4 * math.prod(shape), "The stem's outputs", advice="Or choose a smaller image_size.")
    stem = stem.lower(frozen, example).compile()

    def batch(first: int) -> np.ndarray:
        images = read_rows(inputs, np.arange(first, first + size).clip(max=count - 1))
        return np.asarray(stem(frozen, images))[: count - first]

    console, told, done = Console(stderr=True, quiet=not label, markup=False), time.monotonic(), 0
    bar = Progress(console=console, transient=True, disable=not console.is_terminal)
    # Several batches at once keep all cores busy between the products.
    threads = ThreadPoolExecutor(min(4, os.cpu_count() or 1))
    with bar, (folder / "inputs.npy").open("wb") as written:
        task = bar.add_task(escape(label), total=count)
        np.lib.format.write_array_header_1_0(
            written, {"descr": "<f4", "fortran_order": False, "shape": shape}
        )
        try:
            for found in threads.map(batch, range(0, count, size)):
                written.write(found.tobytes())
                bar.update(task, completed=(done := done + len(found)))
                if bar.disable and time.monotonic() - told > _LOG_SECONDS:
                    told = time.monotonic()
                    console.print(f"{label}: {done:,} of {counted(count, 'image')}")
        finally:
            threads.shutdown(cancel_futures=True)
