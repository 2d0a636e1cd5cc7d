"""Axes whose ticks are only labels and grid lines.

Matplotlib makes five artists for each tick and measures them all, to place labels that have their
places here already. That is half the time of a figure with many panels.
"""

from collections.abc import Iterable
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis, XAxis, YAxis
from matplotlib.backend_bases import RendererBase
from matplotlib.lines import Line2D
from matplotlib.text import Text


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
        lines, labels = self._artists()
        for artist in (*lines, *labels, self.label):
            artist.draw(renderer)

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
    def _init_axis(self) -> None:
        """The hook by which matplotlib's own projections choose their axes."""
        self.xaxis, self.yaxis = _XRuler(self, clear=False), _YRuler(self, clear=False)
