"""Putting a report together: one HTML file that needs no network, with its figures and tables beside it."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from importlib import resources
from pathlib import Path

import jinja2

from ..core.errors import HemostreamError
from ..core.files import delete_own, read_json, require_empty, write_json, write_text
from ..core.settings import Params
from . import cell_figures, tables
from .drawing import Drawing
from .tables import Table

_ANSWER = "answer.txt"
_LISTING = "files.json"
_TITLE = b"<title>Hemostream: "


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
    if path.exists() and _TITLE not in path.read_bytes()[:1000]:
        raise HemostreamError(f"{path} exists, and is no report of Hemostream's. Choose another --out.")
    if not (files / _ANSWER).exists():
        require_empty(files)
    delete_own(files, _listed_in(files))  # What an earlier report showed may no longer be there to show.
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
    names = [f"{table.name}.csv" for section in shown for table in section.tables]
    names += [f"{drawing.name}.svg" for section in shown for drawing in section.drawings if drawing]
    write_json(files / _LISTING, {"files": names})
    source = resources.files(__package__).joinpath("page.html").read_text(encoding="utf-8")
    page = jinja2.Template(source, autoescape=True, trim_blocks=True).render(
        answer=answer, sections=shown, data=data, note=note, synthetic=synthetic
    )
    write_text(path, page)


def read_answer(page: Path) -> str:
    """The sentences that the page opens with, a line each."""
    return (_files_of(page) / _ANSWER).read_text(encoding="utf-8")


def _listed_in(files: Path) -> list[str]:
    return [Path(name).name for name in read_json(files / _LISTING)["files"]] if (files / _LISTING).exists() else []


def _files_of(page: Path) -> Path:
    return page.with_name(f"{page.stem}-files")
