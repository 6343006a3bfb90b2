"""Putting a report together: one HTML file that needs no network, with its figures and tables beside it."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from importlib import resources
from pathlib import Path

import jinja2

from ..core.files import write_text
from ..core.settings import Params
from . import cell_figures, tables
from .drawing import Drawing
from .tables import Table

_ANSWER = "answer.txt"


@dataclass
class Section:
    title: str
    text: str = ""
    tables: list[Table] = field(default_factory=list)
    drawings: Sequence[Drawing | None] = ()
    folded: bool = False
    strips: Sequence[cell_figures.Strip] = ()


def settings_table(settings: Sequence[Params], names: Sequence[str]) -> Table:
    def shown(value: object) -> str:
        return tables.MISSING if value in (None, {}, []) else value if isinstance(value, str) else json.dumps(value)

    keys = dict.fromkeys(key for own in settings for key in own)
    return Table("settings", ["Setting", *names], [[key, *(shown(own.get(key)) for own in settings)] for key in keys])


def write_page(
    path: Path, data: str, note: str, answer: list[str], sections: Iterable[Section], synthetic: bool = False
) -> None:
    files = _files_of(path)
    files.mkdir(parents=True, exist_ok=True)
    write_text(files / _ANSWER, "\n".join([*answer, ""]))
    shown = []
    for section in sections:
        section.tables = [table for table in section.tables if table.rows]
        drawings = [drawing for drawing in section.drawings if drawing]
        section.drawings = drawings
        for table in section.tables:
            write_text(files / f"{table.name}.csv", table.csv())
        for drawing in drawings:
            write_text(files / f"{drawing.name}.svg", drawing.svg)
        if section.tables or drawings:
            shown.append(section)
    source = resources.files(__package__).joinpath("page.html").read_text(encoding="utf-8")
    page = jinja2.Template(source, autoescape=True, trim_blocks=True).render(
        answer=answer, sections=shown, data=data, note=note, synthetic=synthetic
    )
    write_text(path, page)


def read_answer(page: Path) -> str:
    """The sentences that the page opens with, a line each."""
    return (_files_of(page) / _ANSWER).read_text(encoding="utf-8")


def _files_of(page: Path) -> Path:
    return page.with_name(f"{page.stem}-files")
