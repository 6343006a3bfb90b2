"""The reports of runs, sweeps and budget searches."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from ..search_spaces.folder import Search
from ..search_spaces.trials import Trial
from ..sim.folder import Run
from . import cell_figures, curves, matrices, tables
from .answer import Comparison, drift_sentences, search_sentences
from .groups import RunGroup, group_runs
from .page import Section, settings_table, write_page

MOST_GROUPS_IN_DETAIL = 16


def write_runs_report(runs: Sequence[Run], trials: Sequence[Trial], path: Path) -> None:
    groups = group_runs(runs)
    comparison = Comparison(groups)
    sections = [
        Section(
            "Results",
            "Scores are on the holdout after the last step. Average accuracy and forgetting, the two rows of the CoMIL "
            "paper's Table 2, are over all steps. With several runs: the mean and standard deviation.",
            [tables.results(groups)],
        ),
        Section("Trials without a result", tables=[tables.unfinished(trials)]),
        Section(
            "Over time",
            drawings=[
                curves.over_time(groups, calendar=False),
                curves.over_time(groups, calendar=True),
                curves.on_arrival(groups),
                curves.drift(groups),
            ],
        ),
        Section("Memory", drawings=[curves.against_memory(groups), cell_figures.kept_cells(groups)]),
        Section(
            "Noise",
            "Intervals come from resampling the patients and the seeds. A difference uses the same resamples for both "
            "methods, and is beyond noise if its interval leaves out 0.",
            [comparison.table()],
        ),
        Section("Confidence", drawings=[curves.calibration(groups), curves.review(groups)]),
        Section(
            "More scores",
            tables=[tables.results(groups, tables.MORE_SCORES, "more-scores")] if comparison.ranked else [],
        ),
        *(_detail(group, rank) for rank, group in enumerate(comparison.ranked[:MOST_GROUPS_IN_DETAIL], start=1)),
        Section(
            "Settings",
            tables=[settings_table([group.settings for group in groups], [group.name for group in groups])],
            folded=True,
        ),
    ]
    _write(path, comparison.sentences() + drift_sentences(groups), sections, [run.config for run in runs])


def write_search_report(search: Search, path: Path) -> None:
    fixed = {k: v for k, v in search.config["settings"].items() if k not in ("budget", *search.searched)}
    sections = [
        Section(
            "The best at each budget",
            "The best of many trials flatters itself, so its settings run again on new seeds. Their mean decides.",
            [tables.front(search)],
            [curves.search_front(search)],
        ),
        Section("Trials without a result", tables=[tables.unfinished(search.trials)]),
        Section("All trials", tables=[tables.searched(search.trials, ["budget", *search.searched], search.metric)]),
        Section("Settings", tables=[settings_table([fixed], ["Value"])], folded=True),
    ]
    _write(path, search_sentences(search), sections, [search.config])


def _detail(group: RunGroup, rank: int) -> Section:
    caption = f"Confusion at the end{f', summed over {len(group.runs)} runs' if group.runs[1:] else ''}."
    drawings = [
        matrices.task_by_step(group, f"{rank}-steps"),
        matrices.confusion(group.final, f"{rank}-confusion", caption),
    ]
    return Section(
        f"In detail: {group.name}",
        "",
        [tables.per_class(group, f"{rank}-classes")],
        drawings,
        folded=rank > 3,
        strips=cell_figures.misdiagnosed(group),
    )


def _write(path: Path, answer: list[str], sections: Sequence[Section], configs: Sequence[Mapping[str, Any]]) -> None:
    cohorts = ", ".join(dict.fromkeys(Path(config["cohort"]).name for config in configs))
    arrivals = ", ".join(dict.fromkeys(config["settings"]["arrivals"] for config in configs))
    synthetic = any(config["encoder"]["name"] == "synthetic" for config in configs)
    write_page(path, cohorts, f"Arrivals: {arrivals}.", answer, sections, synthetic)
