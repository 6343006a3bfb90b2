"""The reports of runs, sweeps and budget searches."""

from collections.abc import Sequence
from pathlib import Path

from ..search_spaces.table import Search
from ..sim.folder import Run
from ..sim.records import Record
from . import cells, curves, matrices, tables
from .answer import Comparison, drift_sentences, search_sentences
from .arms import Arm, arms_of
from .page import Section, settings_table, write_page

MOST_ARMS_IN_DETAIL = 16


def write_runs_report(runs: Sequence[Run], trials: Sequence[Record], path: Path) -> None:
    arms = arms_of(runs)
    comparison = Comparison(arms)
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
        Section(
            "More scores", tables=[tables.results(arms, tables.MORE_SCORES, "more-scores")] if comparison.ranked else []
        ),
        *(_detail(arm, rank) for rank, arm in enumerate(comparison.ranked[:MOST_ARMS_IN_DETAIL], start=1)),
        Section(
            "Settings", tables=[settings_table([arm.settings for arm in arms], [arm.name for arm in arms])], folded=True
        ),
    ]
    _write(path, comparison.sentences() + drift_sentences(arms), sections, [run.config for run in runs])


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


def _detail(arm: Arm, rank: int) -> Section:
    caption = f"Confusion at the end{f', summed over {len(arm.runs)} runs' if arm.runs[1:] else ''}."
    drawings = [
        matrices.task_by_step(arm, f"{rank}-steps"),
        matrices.confusion(arm.final, f"{rank}-confusion", caption),
    ]
    return Section(
        f"In detail: {arm.name}",
        "",
        [tables.per_class(arm, f"{rank}-classes")],
        drawings,
        folded=rank > 3,
        strips=cells.misdiagnosed(arm),
    )


def _write(path: Path, answer: list[str], sections: Sequence[Section], configs: Sequence[Record]) -> None:
    cohorts = ", ".join(dict.fromkeys(Path(config["cohort"]).name for config in configs))
    arrivals = ", ".join(dict.fromkeys(config["settings"]["arrivals"] for config in configs))
    synthetic = any(config["encoder"]["name"] == "synthetic" for config in configs)
    write_page(path, cohorts, f"Arrivals: {arrivals}.", answer, sections, synthetic)
