"""Figures that need no display and leave a user's pyplot state alone."""

import math
import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib import colormaps, rcParams
from matplotlib.backend_bases import FigureCanvasBase
from matplotlib.cbook import is_math_text
from matplotlib.figure import Figure
from matplotlib.mathtext import MathTextParser
from matplotlib.text import Text
from matplotlib.ticker import FormatStrFormatter, LogLocator, NullFormatter

from ...aliases import Array
from ...data.output import FilePath, new_files
from ...options import unknown

#: LaTeX commands that matplotlib lacks, and the nearest that it has.
_LATEX_SPELLINGS = {
    "textrm|textnormal|textup|textsc|texttt|textsf|mbox|hbox": r"\\mathrm",
    "textit|emph": r"\\mathit",
    "textbf|bm": r"\\mathbf",
    "tfrac": r"\\frac",
    "le": r"\\leq",
    "ge": r"\\geq",
    "displaystyle|textstyle|scriptstyle|ensuremath|[bB]igg?[lr]?": "",
}


def new_figure(
    rows: int = 1, columns: int = 1, *, size: tuple[float, float] = (5.5, 4.0), **options: Any
) -> tuple[Figure, Any]:
    """A figure and its axes, as `pyplot.subplots` gives them. `size` is one panel's, in inches."""
    figure = Figure(figsize=(size[0] * columns, size[1] * rows), layout="constrained")
    return figure, figure.subplots(rows, columns, **options)


def plain(text: str) -> str:
    """A user's text, such as a file name, made safe from being read as mathematics."""
    return text.replace("$", r"\$")


def drawable(label: str) -> str:
    """A label that matplotlib can draw: as it is, with LaTeX respelled, or else as plain text."""
    if rcParams["text.usetex"] or not is_math_text(label):
        return label
    respelled = label
    for command, spelling in _LATEX_SPELLINGS.items():
        respelled = re.sub(rf"\\(?:{command})(?![a-zA-Z])", spelling, respelled)
    for text in label, respelled:
        with suppress(ValueError):
            for line in text.split("\n"):
                MathTextParser("path").parse(line)
            return text
    return re.sub(r"\\[a-zA-Z]+(?=\{)|[\\{}$]", "", label)


def check_format(name: str) -> None:
    """Stop unless figures can be saved in this format."""
    if name.lower() not in (known := FigureCanvasBase.get_supported_filetypes()):
        raise unknown("figure format", name, known)


def save(figure: Figure, path: FilePath, force: bool = False, dpi: float = 130) -> Path:
    """Write the figure in the format of the suffix."""
    check_format(Path(path).suffix[1:])
    for text in figure.findobj(Text):
        text.set_text(drawable(text.get_text()))
    with new_files([path], force) as (draft,):
        figure.savefig(draft, dpi=dpi, bbox_inches="tight")
    return Path(path).expanduser().absolute()


def log_axis(axis: Any) -> None:
    """A logarithmic axis labelled 10, 20, 50 rather than in powers of ten."""
    axis.axes.set(**{f"{axis.axis_name}scale": "log"})
    low, high = axis.get_view_interval()
    if high < 300 * low:
        axis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    axis.set_major_formatter(FormatStrFormatter("%g"))
    axis.set_minor_formatter(NullFormatter())


def interval(symbol: str, low: float, high: float) -> str:
    """The label of a bin."""
    if math.isinf(high):
        return rf"${symbol} \geq {low:.3g}$"
    return rf"${low:.3g} \leq {symbol} < {high:.3g}$"


def drawn_edges(edges: Sequence[float]) -> Array:
    """Richness edges in which an open bin is drawn as wide as an average one."""
    finite = np.array([edge for edge in edges if math.isfinite(edge)])
    if len(finite) == len(edges):
        return finite
    ratio = (finite[-1] / finite[0]) ** (1 / (len(finite) - 1)) if len(finite) > 1 else 2
    return np.append(finite, ratio * finite[-1])


def shades(count: int) -> Array:
    """Colours for an ordered set of curves."""
    return colormaps["viridis"](np.linspace(0, 0.88, count))
