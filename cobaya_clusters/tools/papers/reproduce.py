"""The tables and figures of the two papers, beside the published values."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tqdm import tqdm

from ...data.output import FilePath, free_paths, new_files
from ...options import unknown
from ..plots.style import check_format, save
from . import erickson_figures, rozo_figures
from .erickson import Erickson
from .rozo import Rozo
from .shared import Table

PAPERS: dict[str, tuple[Any, Any]] = {
    "erickson": (Erickson, erickson_figures.FIGURES),
    "rozo": (Rozo, rozo_figures.FIGURES),
}


@dataclass(frozen=True)
class Reproduction:
    tables: Mapping[str, Table]
    files: tuple[Path, ...]


def _markdown(table: Table) -> str:
    rows = [[f"{x:.4g}" if isinstance(x, float) else str(x) for x in row] for row in table.rows]
    lines = [" | ".join(row) for row in (table.header, ["---"] * len(table.header), *rows)]
    return f"## {table.title}\n\n" + "".join(f"| {line} |\n" for line in lines)


def reproduce(
    output: FilePath = "published_results",
    papers: Iterable[str] = tuple(PAPERS),
    *,
    format: str = "png",
    force: bool = False,
    progress: bool = True,
) -> Reproduction:
    """Write each paper's tables, as PAPER_tables.md, and its figures into the folder `output`."""
    check_format(format)
    names = {}
    for paper in (papers := [papers] if isinstance(papers, str) else list(papers)):
        if paper not in PAPERS:
            raise unknown("paper", paper, PAPERS)
        names[paper] = f"{paper}_tables.md"
        names |= {name: f"{name}.{format}" for name in PAPERS[paper][1]}
    files = free_paths([Path(output) / name for name in names.values()], force)
    tables: dict[str, Table] = {}
    bar = tqdm(total=len(files), unit=" files", disable=None if progress else True)
    with bar, new_files(files, force) as paths:
        drafts = dict(zip(names, paths, strict=True))
        for paper in dict.fromkeys(papers):
            analysis, figures = PAPERS[paper][0](), PAPERS[paper][1]
            for name, draw in figures.items():
                save(draw(analysis), drafts[name])
                bar.update()
            tables |= (own := analysis.tables())
            drafts[paper].write_text("\n".join(map(_markdown, own.values())), encoding="utf-8")
            bar.update()
    return Reproduction(tables, tuple(files))
