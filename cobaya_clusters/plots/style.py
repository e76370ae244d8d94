"""Figures that need no display and leave a user's pyplot state alone."""

from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from ..data.tables import FilePath, new_file


def new_figure(
    rows: int = 1, columns: int = 1, *, size: tuple[float, float] = (5.5, 4.0), **options: Any
) -> tuple[Figure, Any]:
    """A figure and its axes, as `pyplot.subplots` gives them. `size` is one panel's, in inches."""
    figure = Figure(figsize=(size[0] * columns, size[1] * rows), layout="constrained")
    return figure, figure.subplots(rows, columns, **options)


def plain(text: str) -> str:
    """A user's text, such as a file name, made safe from being read as mathematics."""
    return text.replace("$", r"\$")


def save(figure: Figure, path: FilePath, force: bool = False) -> Path:
    """Write the figure in the format of the suffix."""
    file = new_file(path, force)
    figure.savefig(file, dpi=130)
    return file
