"""Axes that look like matplotlib's own, and take half their time in a figure with many.

Matplotlib makes five artists for each tick, and measures them all to place an axis's label. Here a
tick is only a label and a grid line, and labels that an earlier panel had too are copied from it.
"""

import weakref
from collections.abc import Iterable
from typing import Any

import matplotlib
import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.axis import Axis, XAxis, YAxis
from matplotlib.backend_bases import RendererBase
from matplotlib.backends.backend_agg import RendererAgg
from matplotlib.lines import Line2D
from matplotlib.text import Text
from matplotlib.transforms import Bbox

# For each picture, the box and pixels of its panels' labels, by their look.
_STAMPS = weakref.WeakKeyDictionary[RendererAgg, dict[Any, tuple[np.ndarray, np.ndarray]]]()


class _Ruler(Axis):
    """Its ticks are fixed once it has been drawn, or asked for their labels."""

    axis_name: str
    majorTicks = minorTicks = ()  # type: ignore[assignment]
    _has_grid = False
    _lettering: dict[str, Any] | None = None
    _fixed: tuple[list[Line2D], list[Text]] | None = None

    def get_major_ticks(self, numticks: int | None = None) -> list[Any]:
        return []

    get_minor_ticks = get_major_ticks

    def grid(self, visible: bool | None = None, which: str = "major", **_: Any) -> None:
        self._has_grid = visible is not False

    def set_ticklabels(self, labels: Iterable[str | Text], **style: Any) -> list[Text]:
        self._lettering = {name: value for name, value in style.items() if name != "minor"}
        return super().set_ticklabels(labels)

    def get_majorticklabels(self) -> list[Text]:
        return self._artists()[1]

    def draw(self, renderer: RendererBase) -> None:
        """Only the grid: the panel draws the labels."""
        _draw(self._artists()[0], renderer)

    def _artists(self) -> tuple[list[Line2D], list[Text]]:
        if self._fixed is None:
            places = self.get_majorticklocs()
            texts = self.get_major_formatter().format_ticks([*places])
            scale = self.get_transform()
            low, high = np.sort(scale.transform(self.get_view_interval()))
            shown = abs(scale.transform(places) - (low + high) / 2) <= (0.5 + 1e-10) * (high - low)
            self._fixed = (
                [self._grid_lines(np.compress(shown, places))] if self._has_grid else [],
                [self._tick_label(places[index], texts[index]) for index in np.flatnonzero(shown)],
            )
        return self._fixed

    def _grid_lines(self, places: np.ndarray) -> Line2D:
        style = matplotlib.rcParams
        line = Line2D(
            *self._as_x_and_y(places.repeat(3), np.tile([0, 1, np.nan], len(places))),
            color=style["grid.color"],
            linewidth=style["grid.linewidth"],
        )
        line.set_transform(getattr(self.axes, f"get_{self.axis_name}axis_transform")())
        line.set_clip_box(self.axes.bbox)
        line.set_figure(self.axes.figure)
        return line

    def _tick_label(self, place: float, text: str) -> Text:
        name, style = self.axis_name, dict[str, Any](self._lettering or {})
        beside = getattr(self.axes, f"get_{name}axis_text1_transform")
        transform, vertical, horizontal = beside(_setting(f"{name}tick.major.pad"))
        label = Text(
            *self._as_x_and_y(place, 0),
            text,
            color=_setting(f"{name}tick.color"),
            verticalalignment=vertical,
            horizontalalignment=horizontal,
            **{"size": _setting(f"{name}tick.labelsize")} | style,
        )
        label.set_transform(transform)
        label.set_figure(self.axes.figure)
        return label

    def _as_x_and_y(self, along: Any, across: Any) -> tuple[Any, Any]:
        return (along, across) if self.axis_name == "x" else (across, along)


def _setting(name: Any) -> Any:
    return matplotlib.rcParams[name]


class _XRuler(_Ruler, XAxis): ...


class _YRuler(_Ruler, YAxis): ...


class Panel(Axes):
    def draw(self, renderer: RendererBase) -> None:
        rulers = (self.xaxis, self.yaxis) if self.axison else ()
        labels = [text for own in rulers for text in (*own.get_majorticklabels(), own.label)]
        if labels and isinstance(renderer, RendererAgg):
            _stamp(labels, self.bbox.p0.round().astype(int), renderer)
        else:
            _draw(labels, renderer)
        super().draw(renderer)

    def _init_axis(self) -> None:
        """The hook by which matplotlib's own projections choose their axes."""
        self.xaxis, self.yaxis = _XRuler(self, clear=False), _YRuler(self, clear=False)


def _stamp(labels: list[Text], corner: np.ndarray, renderer: RendererAgg) -> None:
    """Draw a panel's labels or, from blank paper to blank paper, copy those of a like panel."""
    places = [own.get_transform().transform(own.get_position()) - corner for own in labels]
    styles = [(own.get_text(), own.get_fontsize(), own.get_rotation()) for own in labels]
    look, stamps = (*styles, *np.round(places, 3).flat), _STAMPS.setdefault(renderer, {})
    if look in stamps:
        box, stamp = stamps[look]
        if (paper := _blank(box + corner, renderer)) is not None:
            paper[:] = stamp
            return
    else:
        whole = Bbox.union([own.get_window_extent(renderer) for own in labels]).padded(3)
        box = whole.get_points().astype(int) - corner
    paper = _blank(box + corner, renderer)
    _draw(labels, renderer)
    if paper is not None:
        stamps[look] = box, paper.copy()


def _blank(box: np.ndarray, renderer: RendererAgg) -> np.ndarray | None:
    """The pixels in a box, if it lies within the picture and nothing has been drawn there."""
    (left, bottom), (right, top) = box
    pixels = np.asarray(renderer.buffer_rgba())[::-1][bottom:top, left:right]
    is_inside = box.min() >= 0 and pixels.shape[:2] == (top - bottom, right - left)
    return pixels if is_inside and pixels.min() == 255 else None


def _draw(artists: Iterable[Artist], renderer: RendererBase) -> None:
    for artist in artists:
        artist.draw(renderer)
