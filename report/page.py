"""Putting a report together: one HTML file that needs no network, with its figures and tables beside it."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from importlib import resources
from pathlib import Path

import jinja2

from ..cluster.storage import write_text
from ..search_spaces.table import Search
from ..sim.folder import Run
from ..sim.records import Record
from . import cells, curves, matrices, tables
from .answer import Comparison, drift_sentences, search_sentences
from .arms import Arm, arms_of
from .drawing import Drawing
from .tables import Table

MOST_ARMS_IN_DETAIL = 16


@dataclass
class Section:
    title: str
    text: str = ""
    tables: list[Table] = field(default_factory=list)
    drawings: Sequence[Drawing | None] = ()
    folded: bool = False
    strips: Sequence[cells.Strip] = ()


def write_runs_report(runs: Sequence[Run], trials: Sequence[Record], path: Path) -> None:
    arms = arms_of(runs)
    comparison = Comparison(arms)
    more = [key for key in tables.SCORE_NAMES if key not in tables.HEADLINE_SCORES]
    sections = [
        Section(
            "Results",
            "Scores are on the holdout after the last step. Average accuracy and forgetting, the two rows of the CoMIL "
            "paper's Table 2, are over all steps. With several runs: the mean and standard deviation.",
            [tables.results(arms)],
        ),
        Section("Trials without a result", tables=[tables.unfinished(trials)]),
        Section(
            "Over time",
            drawings=[
                curves.over_time(arms, calendar=False),
                curves.over_time(arms, calendar=True),
                curves.on_arrival(arms),
                curves.drift(arms),
            ],
        ),
        Section("Memory", drawings=[curves.against_memory(arms), cells.kept_cells(arms)]),
        Section(
            "Noise",
            "Intervals come from resampling the patients and the seeds. A difference uses the same resamples for both "
            "methods, and is beyond noise if its interval leaves out 0.",
            [comparison.table()],
        ),
        Section("Confidence", drawings=[curves.calibration(arms), curves.review(arms)]),
        Section("More scores", tables=[tables.results(arms, more, "more-scores")] if comparison.ranked else []),
        *(_detail(arm, rank) for rank, arm in enumerate(comparison.ranked[:MOST_ARMS_IN_DETAIL], start=1)),
        Section(
            "Settings", tables=[_settings([arm.settings for arm in arms], [arm.name for arm in arms])], folded=True
        ),
    ]
    _write(path, comparison.sentences() + drift_sentences(arms), sections, [run.config for run in runs])


def write_search_report(search: Search, path: Path) -> None:
    fixed = {
        k: v
        for k, v in search.config["settings"].items()
        if k not in ("budget", "epochs", "batch_size", "learning_rate")
    }
    sections = [
        Section(
            "The best at each budget",
            "",
            [tables.searched(search, search.front(), "front")],
            [curves.search_front(search)],
        ),
        Section("Trials without a result", tables=[tables.unfinished(search.trials)]),
        Section("All trials", tables=[tables.searched(search, search.trials, "trials")]),
        Section("Settings", tables=[_settings([fixed], ["Value"])], folded=True),
    ]
    _write(path, search_sentences(search), sections, [search.config])


def _detail(arm: Arm, rank: int) -> Section:
    drawings = [matrices.task_by_step(arm, f"{rank}-steps"), matrices.confusion(arm, f"{rank}-confusion")]
    return Section(
        f"In detail: {arm.name}",
        "",
        [tables.per_class(arm, f"{rank}-classes")],
        drawings,
        folded=rank > 3,
        strips=cells.misdiagnosed(arm),
    )


def _settings(settings: Sequence[Record], names: Sequence[str]) -> Table:
    def shown(value: object) -> str:
        return tables.MISSING if value in (None, {}) else value if isinstance(value, str) else json.dumps(value)

    keys = dict.fromkeys(key for own in settings for key in own)
    return Table("settings", ["Setting", *names], [[key, *(shown(own.get(key)) for own in settings)] for key in keys])


def _write(path: Path, answer: list[str], sections: Iterable[Section], configs: Sequence[Record]) -> None:
    files = path.with_name(f"{path.stem}-files")
    files.mkdir(parents=True, exist_ok=True)
    shown = []
    for section in sections:
        section.tables = [table for table in section.tables if table.rows]
        drawings = section.drawings = [drawing for drawing in section.drawings if drawing]
        for table in section.tables:
            write_text(files / f"{table.name}.csv", table.csv())
        for drawing in drawings:
            write_text(files / f"{drawing.name}.svg", drawing.svg)
        shown += [section] if section.tables or drawings else []
    source = resources.files(__package__).joinpath("page.html").read_text(encoding="utf-8")
    page = jinja2.Template(source, autoescape=True, trim_blocks=True).render(
        answer=answer,
        sections=shown,
        cohorts=list(dict.fromkeys(Path(config["cohort"]).name for config in configs)),
        arrivals=list(dict.fromkeys(config["settings"]["arrivals"] for config in configs)),
        synthetic=any(config["encoder"]["name"] == "synthetic" for config in configs),
    )
    write_text(path, page)
