"""A figure as a grid of equal panels.

The layout is fixed in inches. That is much quicker than matplotlib's layout engines, and lets the
page cut the picture into tiles, which flow into one column on a phone.
"""

import functools
import io
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from matplotlib import font_manager, ticker
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from PIL import Image, PngImagePlugin

from regulax.analysis.evidence import SettingResults
from regulax.report.figures.panel import Panel
from regulax.report.formats.escape import printable, spelled
from regulax.report.wording import Units, wrap
from regulax.store.folder import stamp

# Okabe and Ito's colours, which stay apart under the common kinds of colour blindness.
PALETTE = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
BLUE, RED = PALETTE[:2]
INK, GREY, FAINT = "#1f2328", "#767d86", "#e4e7eb"
MARKERS = "os^Dv"
DPI = 170

STYLE = {
    "font.size": 8.5,
    "pdf.fonttype": 42,  # TrueType: many publishers refuse Type 3
    "text.parse_math": False,
    "text.color": INK,
    "axes.edgecolor": GREY,
    "axes.linewidth": 0.6,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlesize": 9,
    "axes.titley": 1.0,
    "axes.axisbelow": True,
    "axes.formatter.useoffset": False,
    "grid.color": FAINT,
    "grid.linewidth": 0.6,
    "lines.linewidth": 1.4,
    "lines.markersize": 4,
    **{f"{axis}tick.labelsize": 8 for axis in "xy"},
    **{f"{axis}tick.major.size": 0 for axis in "xy"},
}


@dataclass(frozen=True)
class Key:
    """An entry of the legend. Without a marker it is a line."""

    label: str
    colour: str
    marker: str = ""
    width: float = 2


@dataclass(frozen=True)
class Cell:
    """A panel's size and margins, in inches."""

    width: float = 2.6
    height: float = 2.1
    left: float = 0.6
    bottom: float = 0.45
    right: float = 0.14
    top: float = 0.42


@dataclass(frozen=True)
class Tile:
    png: bytes
    label: str
    width: int
    height: int


@dataclass(frozen=True)
class Picture:
    """A finished figure."""

    name: str
    title: str
    caption: str
    keys: Sequence[Key]
    png: bytes
    pdf: bytes
    tiles: list[Tile]


class Sheet:
    """Panels are added in reading order."""

    def __init__(
        self,
        name: str,
        title: str,
        caption: str,
        panels: int,
        keys: Sequence[Key] = (),
        cell: Cell | None = None,
    ) -> None:
        self.name, self.title, self.caption, self.keys = name, title, caption, keys
        self.cell = cell or Cell()
        self.columns = min(panels, 3 if panels in (5, 6, 9) else 4)
        self.width = self.columns * self.cell.width
        labels = [lettering(key.label, 40) for key in keys]
        key_width = 0.5 + 0.066 * max(map(len, labels), default=0)
        across = max(1, int(self.width / key_width))
        self.header = 0.12 + 0.19 * math.ceil(len(keys) / across) if keys else 0
        self.height = self.header + math.ceil(panels / self.columns) * self.cell.height
        self.figure = Figure((self.width, self.height), DPI)
        self._labels: list[str] = []
        if keys:
            lines = [
                Line2D([], [], color=k.colour, marker=k.marker, lw=0 if k.marker else k.width)
                for k in keys
            ]
            self.figure.legend(
                lines, labels, loc="upper center", ncols=across, frameon=False, borderpad=0.3
            )

    def panel(self, title: str, x: str = "", y: str = "") -> Axes:
        cell = self.cell
        left, top = self._corner(len(self._labels))
        width, height = cell.width - cell.left - cell.right, cell.height - cell.top - cell.bottom
        axes = self.figure.add_axes(
            (
                (left + cell.left) / self.width,
                1 - (top + cell.top + height) / self.height,
                width / self.width,
                height / self.height,
            ),
            axes_class=Panel,
        )
        self._labels.append(title)
        axes.set_title(lettering(title, int(13.5 * width), 2), loc="left", pad=5)
        axes.set_xlabel(lettering(x, int(15 * width)))
        axes.set_ylabel(lettering(y, int(15 * cell.height) - 4))
        axes.xaxis.set_label_coords(0.5, -(cell.bottom - 0.21) / height)
        axes.yaxis.set_label_coords(-(cell.left - 0.17) / width, 0.5)
        for axis, inches in ((axes.xaxis, width), (axes.yaxis, height)):
            bins = max(5, int(2.3 * inches))
            axis.set_major_locator(ticker.MaxNLocator(bins, steps=[1, 2, 5, 10]))
        axes.grid(axis="y")
        return axes

    def finish(self, name: str) -> Picture:
        for own in (own for axes in self.figure.axes for own in (axes.xaxis, axes.yaxis)):
            # A power of ten above the axis would lie on the panel's title.
            is_plain = type(own.get_major_formatter()) is ticker.ScalarFormatter
            if is_plain and not 1e-2 <= (most := max(map(abs, own.get_view_interval()))) < 1e4:
                own.set_major_formatter(ticker.EngFormatter(sep="") if most > 1 else "{x:g}")
        canvas = FigureCanvasAgg(self.figure)
        canvas.draw()
        size = canvas.get_width_height()
        image = _in_256_colours(Image.frombytes("RGB", size, canvas.buffer_rgba(), "raw", "RGBX"))
        pdf = io.BytesIO()
        metadata = {"Creator": stamp(name), "CreationDate": None}
        self.figure.savefig(pdf, format="pdf", metadata=metadata)
        info = PngImagePlugin.PngInfo()
        info.add_text("Software", stamp(name))
        png = _png(image, pnginfo=info, dpi=(DPI, DPI))
        tiles = [self._tile(image, index) for index in range(len(self._labels))]
        return Picture(name, self.title, self.caption, self.keys, png, pdf.getvalue(), tiles)

    def _corner(self, index: int) -> tuple[float, float]:
        row, column = divmod(index, self.columns)
        return column * self.cell.width, self.header + row * self.cell.height

    def _tile(self, image: Image.Image, index: int) -> Tile:
        left, top = (int(DPI * inches) for inches in self._corner(index))
        width, height = int(DPI * self.cell.width) - 1, int(DPI * self.cell.height) - 1
        tile = image.crop((left, top, left + width, top + height))
        return Tile(_png(tile), self._labels[index], width, height)


def axis(setting: SettingResults, split: str = "") -> str:
    """What the setting's metric is called along an axis."""
    percent = Units.of(setting).if_fraction(" (%)")
    name = setting.metric.heading
    name = name if name == setting.metric.title else name.lower()
    return lettering(f"{split or setting.split} {name}{percent}", 40)


@functools.lru_cache(1024)
def lettering(text: str, width: int, lines: int = 1) -> str:
    """Users' text, in characters that the font has, wrapped and shortened to fit."""
    font = font_manager.get_font(font_manager.findfont("DejaVu Sans"))
    text = "".join(c if font.get_char_index(ord(c)) else spelled(c) for c in printable(text))
    return "\n".join(wrap(text, width, lines))


def _in_256_colours(image: Image.Image) -> Image.Image:
    """For a third of the bytes. White is restored, since it is averaged with paler greys."""
    small = image.quantize(method=Image.Quantize.FASTOCTREE)
    palette, paper = small.getpalette() or [], 3 * small.crop((0, 0, 1, 1)).tobytes()[0]
    palette[paper : paper + 3] = [255] * 3
    small.putpalette(palette)
    return small


def _png(image: Image.Image, **options: Any) -> bytes:
    content = io.BytesIO()
    image.save(content, "png", compress_level=3, **options)
    return content.getvalue()
