"""Putting a report together: one HTML file that needs no network, with its figures and tables beside it."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache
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
    strips_text: str = ""


@dataclass
class Page:
    data: str
    note: str
    answer: list[str]
    sections: list[Section]
    synthetic: bool = False

    def __post_init__(self) -> None:
        """What has nothing to show is left out."""
        for section in self.sections:
            section.tables = [table for table in section.tables if table.rows]
            section.drawings = list(filter(None, section.drawings))
        self.sections = [section for section in self.sections if section.tables or section.drawings or section.strips]

    @property
    def drawings(self) -> list[Drawing]:
        return [drawing for section in self.sections for drawing in section.drawings if drawing]


def settings_table(settings: Sequence[Params], names: Sequence[str]) -> Table:
    def shown(value: object) -> str:
        return tables.MISSING if value in (None, {}, []) else value if isinstance(value, str) else json.dumps(value)

    keys = dict.fromkeys(key for own in settings for key in own)
    return Table("settings", ["Setting", *names], [[key, *(shown(own.get(key)) for own in settings)] for key in keys])


def write_page(path: Path, page: Page) -> None:
    files = _files_of(path)
    if path.exists() and _TITLE not in path.read_bytes()[:1000]:
        raise HemostreamError(f"{path} exists, and is no report of Hemostream's. Choose another --out.")
    if not (files / _ANSWER).exists():
        require_empty(files)
    delete_own(files, _listed_in(files))  # What an earlier report showed may no longer be there to show.
    files.mkdir(parents=True, exist_ok=True)
    write_text(files / _ANSWER, "\n".join([*page.answer, ""]))
    contents = {f"{table.name}.csv": table.csv() for section in page.sections for table in section.tables}
    contents |= {f"{drawing.name}.svg": drawing.svg for drawing in page.drawings}
    write_json(files / _LISTING, {"files": list(contents)})
    for name, text in contents.items():
        write_text(files / name, text)
    write_text(path, rendered(page))


def rendered(page: Page, heading: str = "Hemostream report") -> str:
    return _template().render(heading=heading, **vars(page))


@cache
def _template() -> jinja2.Template:
    source = resources.files(__package__).joinpath("page.html").read_text(encoding="utf-8")
    template: jinja2.Template = jinja2.Template(source, autoescape=True, trim_blocks=True)
    return template


def read_answer(page: Path) -> str:
    """The sentences that the page opens with, a line each."""
    return (_files_of(page) / _ANSWER).read_text(encoding="utf-8")


def _listed_in(files: Path) -> list[str]:
    return [Path(name).name for name in read_json(files / _LISTING)["files"]] if (files / _LISTING).exists() else []


def _files_of(page: Path) -> Path:
    return page.with_name(f"{page.stem}-files")
