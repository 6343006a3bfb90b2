"""The reports of runs, sweeps, evaluations and budget searches."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ..core.errors import HemostreamError
from ..data.column_names import find_column, require_covariates
from ..evaluation.audit import Facts, audit
from ..evaluation.bootstrap import Holdout
from ..evaluation.subgroups import subgroups, typed
from ..search_spaces.folder import Search
from ..search_spaces.trials import Trial
from ..sim.folder import Run
from ..sim.settings import ReportSettings
from ..trainers.alerts import Threshold
from . import cell_figures, curves, matrices, operating, tables
from .answer import Comparison, drift_sentences, order_sentences, search_sentences
from .audit import METHOD, audit_sentences, audit_table
from .groups import RunGroup, group_runs
from .page import Page, Section, settings_table
from .tables import Table

MOST_GROUPS_IN_DETAIL = 16
_HOLDOUT = (
    "These are of the holdout after the last step. Average accuracy and forgetting, the two rows of the CoMIL paper's "
    "Table 2, are over all steps. With several runs: the mean and standard deviation."
)
_INTERVALS = (
    "In brackets are 95% intervals, from resampling the patients and the seeds. A difference uses the same resamples "
    "for both methods, and is beyond noise if its interval leaves out 0."
)


def runs_page(runs: Sequence[Run], trials: Sequence[Trial], settings: ReportSettings, left_out: str | None) -> Page:
    groups = group_runs(runs, left_out)
    comparison = Comparison(groups)
    best = comparison.best or groups[0]
    audited, audit_section = audit_of(best.runs, best.scored_runs, best.name)
    evaluated = all(run.config.get("evaluated") for run in runs)
    has_holdout = any(group.final for group in groups)
    sections = [
        _leading(comparison),
        audit_section,
        Section(
            "More scores",
            "" if evaluated else _HOLDOUT,
            [tables.results(groups), *[tables.results(groups, tables.MORE_SCORES, "more-scores")] * has_holdout],
        ),
        Section("Trials without a result", tables=[tables.unfinished(trials)]),
        Section(
            "Over time",
            drawings=[
                curves.on_arrival(groups),
                curves.over_time(groups, calendar=False),
                curves.over_time(groups, calendar=True),
                curves.drift(best.runs[0].predictions),
            ],
        ),
        Section("Memory", drawings=[curves.against_memory(groups), cell_figures.kept_cells(groups, settings.show_ids)]),
        Section("Confidence", drawings=[curves.calibration(groups), curves.review(groups)]),
        *(_detail(group, at + 1, settings) for at, group in enumerate(comparison.ranked[:MOST_GROUPS_IN_DETAIL])),
        Section(
            "Settings",
            tables=[settings_table([group.settings for group in groups], [group.name for group in groups])],
            folded=True,
        ),
    ]
    answer = [*comparison.sentences(), *best.runs[0].config.get("notes", ()), *order_sentences(best), *audited]
    answer += [*_alert_sentences(best), *_unfamiliar_sentences(best), *drift_sentences(groups)]
    return page_of(answer, sections, [run.config for run in runs])


def _leading(comparison: Comparison) -> Section:
    on_arrival = [group.name for group in comparison.ranked if group.is_scored_on_arrival]
    title, text = "Scores", "These patients were never trained on."
    if on_arrival:
        title = "Scores on arrival"
        text = (
            "Each sample was diagnosed as it came in, before its diagnosis was learned. The later half of the stream "
            "is scored and, if some patients are never trained on, only those."
        )
        if len(on_arrival) < len(comparison.ranked):
            text += f" That holds for {', '.join(on_arrival)}. The others are scored on their holdout."
    return Section(title, f"{text} {_INTERVALS}", [comparison.table(), comparison.gaps()])


def audit_of(runs: Sequence[Run], scored: Sequence[Holdout], model: str) -> tuple[list[str], Section]:
    """Its sentences, and its section."""
    facts = list({own.sample_id: own for run in runs for own in run.facts}.values())
    if not facts:
        return ["Audit: not made, since release 0.3.0 did not record what it needs."], Section("Audit")
    findings = audit(facts, scored, dated=any(run.config.get("dated") for run in runs))
    return audit_sentences(findings, model), Section("Audit", METHOD, [audit_table(findings, model)])


def subgroup_tables(facts: Sequence[Facts], scored: Sequence[Holdout], by: Sequence[str], name: str) -> Iterator[Table]:
    kept = list(dict.fromkeys(column for own in facts for column in own.columns))
    if by and not facts:
        raise HemostreamError("A run of release 0.3.0 has no kept columns to score by. Run it again.")
    require_covariates(by, kept, "The run's cohort")
    for number, column in enumerate((str(find_column(own, kept)) for own in by), start=1):
        members = subgroups([typed(own.columns.get(column)) for own in facts], ranges=3)
        names = {value: [facts[at].sample_id for at in own] for value, own in members.items()}
        yield operating.by_subgroup(scored, names, column, f"{name}-subgroups-{number}")


def _alert_sentences(group: RunGroup) -> list[str]:
    thresholds = group.runs[0].summary.thresholds
    achieved = operating.alerts(group.scored, list(thresholds), "").rows if group.scored else []
    sentences = [Threshold(**own).describe(label) for label, own in thresholds.items()]
    for at, (_, sensitivity, specificity, *_) in enumerate(achieved):
        sentences[at] += (
            f" On the scored patients, its sensitivity was {sensitivity} and its specificity {specificity}."
        )
    return sentences


def _unfamiliar_sentences(group: RunGroup) -> list[str]:
    """For a saved model, which may have been made elsewhere."""
    if not group.runs[0].config.get("evaluated"):
        return []
    novelty = group.scored.with_value("novelty").column("novelty")
    if not novelty:
        return ["The model knows too few samples to tell whether these are like its own."]
    return [f"{sum(own > 1 for own in novelty)} of the {len(novelty)} samples are unlike anything that it has learned."]


def _detail(group: RunGroup, rank: int, settings: ReportSettings) -> Section:
    rows = group.scored
    classes = operating.per_class(rows, f"{rank}-classes")
    if group.settings["arrivals"] != "tasks":
        classes.header.append("Days until recognised")
        for row in classes.rows:
            days = [run.summary.days_to_recognise.get(row[0]) for run in group.runs]
            middle = np.median([np.inf if day is None else day for day in days])
            row.append(f"{middle:.0f}" if np.isfinite(middle) else "never")
    facts = list({own.sample_id: own for run in group.runs for own in run.facts}.values())
    own_tables = [
        classes,
        operating.alerts(rows, list(group.settings["sensitivity"]), f"{rank}-alerts"),
        *subgroup_tables(facts, group.scored_runs, settings.by, str(rank)),
        operating.review(rows, f"{rank}-review"),
    ]
    when = "on arrival" if group.is_scored_on_arrival else "at the end"
    caption = f"Confusion {when}{f', summed over {len(group.runs)} runs' if group.runs[1:] else ''}."
    drawings = [
        *operating.curves(rows, str(rank)),
        matrices.confusion(rows, f"{rank}-confusion", caption),
        matrices.task_by_step(group, f"{rank}-steps"),
    ]
    return Section(
        f"In detail: {group.name}",
        f"Scored {when}, with 95% intervals. Predictive values hold for a mix of diagnoses like this one.",
        own_tables,
        drawings,
        folded=rank > 3,
        strips=cell_figures.misdiagnosed(group, settings.show_ids),
        strips_text="The most attended cells of samples misdiagnosed at the end, with each one's share of attention.",
    )


def search_page(search: Search) -> Page:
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
    answer = search_sentences(search)
    if tested := search.tested():
        audited, section = audit_of([tested], [tested.holdout], "the answer")
        sections.insert(1, section)
        answer += audited
    return page_of(answer, sections, [search.config])


def page_of(answer: list[str], sections: list[Section], configs: Sequence[Mapping[str, Any]]) -> Page:
    cohorts = ", ".join(dict.fromkeys(Path(config["cohort"]).name for config in configs))
    note = f"Arrivals: {', '.join(dict.fromkeys(config['settings']['arrivals'] for config in configs))}."
    if all(config.get("evaluated") for config in configs):
        note = f"A saved model, version {', '.join(str(config['evaluated']['version']) for config in configs)}."
    return Page(cohorts, note, answer, sections, any(config["encoder"]["name"] == "synthetic" for config in configs))
