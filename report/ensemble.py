"""The report of `ensemble`: the paper's tables and figures, and the scores by subject that it lacks."""

import statistics
from collections import Counter
from collections.abc import Collection, Mapping
from pathlib import Path

from ..core.errors import some
from ..core.grouping import grouped
from ..ensemble.folder import BASELINES, IMAGE_METRICS, Ensemble, scores_of
from ..ensemble.folds import CHOOSING
from ..ensemble.manifest import ENSEMBLE
from ..evaluation.metrics import Metrics
from ..evaluation.predictions import Predictions
from ..evaluation.subjects import estimates, majority_calls, scarce_classes
from ..sim.settings import ReportSettings
from . import tables
from .drawing import COLOURS, Drawing, drawn
from .matrices import confusion
from .page import Page, Section, settings_table
from .tables import METRIC_NAMES, Table, score, spread


def ensemble_page(found: Ensemble, settings: ReportSettings) -> Page:
    config = found.config
    left_out = [line if settings.show_ids else line.rpartition(": ")[2] for line in config["skipped"]]
    crossed, tested = found.judged(), found.judged(test=True)
    by_model = list(enumerate(found.scored(6).items(), start=1))
    units = "subjects" if config["has_subjects"] else "images"
    by_votes = config["settings"]["search"] == "votes"
    shortened = " Those that are fine-tuned are trained briefly here, only to rank them." if by_votes else ""
    sections = [
        Section(
            "Cross-validation",
            "Out-of-fold predictions, pooled. Fold 1 chose the networks and settings, and is left out. Each fold has "
            f"its own branches. The 95% intervals come from resampling {units}. Precision, recall and F1 are weighted "
            "by class size.",
            [_compared(crossed, "compared"), score_table(crossed, "cross-validation")],
            [
                confusion(crossed[model], f"{n}-confusion", f"{model}, out of fold.", "Class")
                for n, (model, _) in by_model
            ],
        ),
        Section(
            "Test set",
            "Trained on all folds. Nothing was chosen on these images.",
            [_compared(tested, "compared-on-test"), score_table(tested, "test")],
        ),
        Section(
            "Each subject's majority call",
            "The share of subjects most of whose images were called right, in those folds and the test set.",
            [_majorities(crossed, tested)],
        ),
        Section(
            "By fold",
            "As in the paper's Tables 5 to 7. The mean leaves out fold 1, which chose.",
            [_folds(n, *model) for n, model in by_model],
        ),
        Section("Training", drawings=[_curves(found, n, model) for n, (model, _) in by_model]),
        Section(
            "Step 2: the networks",
            f"On fold 1, as in the paper's Table 3.{shortened}",
            [score_table(found.scored(2), "step-2")],
        ),
        Section(
            "Step 3: with squeeze-and-excitation", f"Table 4.{shortened}", [score_table(found.scored(3), "step-3")]
        ),
        Section(
            "Step 4: pairs",
            "Table 8. Each is the best weighted sum of two networks' votes. The pair with the lowest log loss goes on."
            if by_votes
            else "Table 8. Only the dense layers are trained here. The pair that goes on is step 3's best two.",
            [_pairs(found.scored(4))],
        ),
        Section(
            "Step 5: the search",
            "The first trial is kept unless another beats it by a standard error." if by_votes else "",
            [tables.searched(found.trials, config["searched"], found.metric)],
        ),
        Section(
            "By subject",
            "The ensemble, out of fold and on the test set. With --show-ids, the report command names the subjects.",
            [_subjects(found, settings.show_ids)],
        ),
        Section("Left out", tables=[Table("unfinished", ["Reason"], [[line] for line in left_out])]),
        Section("Settings", tables=[settings_table([config["settings"]], ["Value"])], folded=True),
    ]
    return Page(Path(config["images"]).name, f"Split by {config['split']}.", ensemble_sentences(found), sections)


def ensemble_sentences(found: Ensemble) -> list[str]:
    summary, config = found.summary(), found.config
    sentences = []
    for test, where in ((False, f"In cross-validation by {config['split']}"), (True, "On the test set")):
        if scores := summary.test if test else summary.cross_validation:
            counts = Counter(found.judged(test=test)[ENSEMBLE].column("label"))
            images = ", ".join(f"{count} {name}" for name, count in sorted(counts.items()))
            sentences.append(
                f"{where}, the ensemble has a weighted F1 of {score(scores['weighted_f1'])} and a balanced accuracy of "
                f"{score(scores['balanced_accuracy'])} ({images} images)."
            )
            sentences += _leads(found.judged(test=test), found.scored(BASELINES).keys())
            if absent := sorted(set(found.predictions.column("label")) - counts.keys()):
                sentences.append(f"Those scores say nothing about {some(absent)}, of which they have no image.")
    if summary.cross_validation and (scarce := scarce_classes(found.judged()[ENSEMBLE])):
        counts_text = some(f"{count:.0f} subjects for {label}" for label, count in scarce.items())
        sentences.append(
            f"There are too few subjects to tell how it does on new people, or to trust the intervals: the "
            f"cross-validation rests in effect on {counts_text}."
        )
    if summary.pair:
        sentences.append(f"It joins se-{summary.pair[0]} and se-{summary.pair[1]}{_chosen(found)}.")
    if config["split"] == "image":
        why = "" if config["has_subjects"] else ", because the images have no subjects"
        given = " The test set is the one that was given." if config.get("is_test_given") else ""
        sentences.append(
            f"The folds are by image{why}. That overstates the scores on people that it has not seen.{given}"
        )
    if not summary.test:
        sentences.append("Not all steps have run.")
    return sentences


def _leads(models: Mapping[str, Predictions], baselines: Collection[str]) -> list[str]:
    """Over the better baseline."""
    if not baselines:
        return []
    f1 = estimates({name: models[name] for name in (ENSEMBLE, *baselines)}, "weighted_f1")
    best = max(baselines, key=lambda name: f1[name].value)
    lead = f1[ENSEMBLE] - f1[best]
    words, gap = ("leads", lead) if lead.value >= 0 else ("trails", f1[best] - f1[ENSEMBLE])
    return [f"It {words} the best baseline, {best}, by {tables.with_interval(gap)}, which is {tables.verdict(gap)}."]


def _compared(models: Mapping[str, Predictions], name: str) -> Table:
    table = Table(name, ["Model", "Weighted F1", "Ensemble's lead", "Balanced accuracy"], [])
    if ENSEMBLE in models:
        f1, balanced = (estimates(models, metric) for metric in ("weighted_f1", "balanced_accuracy"))
        for model in models:
            lead = tables.MISSING if model == ENSEMBLE else tables.with_interval(f1[ENSEMBLE] - f1[model])
            table.rows.append([model, tables.with_interval(f1[model]), lead, tables.with_interval(balanced[model])])
    return table


def _majorities(crossed: Mapping[str, Predictions], tested: Mapping[str, Predictions]) -> Table:
    table = Table("majority", ["Model", "Class", "Subjects", "Called right"], [])
    for model, rows in tested.items():
        for label, calls in majority_calls(Predictions.concat([crossed[model], rows])).items():
            table.rows.append([model, label, str(len(calls)), tables.share_of(statistics.mean(calls), len(calls))])
    return table


def _chosen(found: Ensemble) -> str:
    """The settings that step 6 took. A search may have gone on since."""
    best = found.best_trial()
    settings = found.config.get("training") or (best and best.settings)
    if not settings or not found.config["searched"]:
        return ""
    values = (f"{name} {tables.setting_text(settings[name])}" for name in found.config["searched"])
    return f". The joining layers train with {', '.join(values)}"


def score_table(models: Mapping[str, Predictions], name: str) -> Table:
    rows = [[model, *map(score, scores_of(own).values())] for model, own in models.items()]
    return Table(name, ["Model", *(METRIC_NAMES[key] for key in IMAGE_METRICS)], rows)


def _pairs(models: Mapping[str, Predictions]) -> Table:
    table = score_table(models, "step-4")
    table.header.append(METRIC_NAMES["log_loss"])
    for row, own in zip(table.rows, models.values(), strict=True):
        row.append(score(Metrics(own).score("log_loss")))
    return table


def _folds(number: int, model: str, rows: Predictions) -> Table:
    folds = {f"fold {fold + 1}": own for fold, own in rows.sorted_by("fold").groups("fold").items()}
    table = score_table(folds, f"{number}-folds")
    table.header[0] = model
    each = [scores_of(own) for fold, own in rows.groups("fold").items() if fold != CHOOSING]
    spreads = [spread([value for own in each if (value := own[name]) is not None]) for name in IMAGE_METRICS]
    table.rows.append(["mean", *spreads])
    return table


def _subjects(found: Ensemble, show_ids: bool) -> Table:
    subjects = found.predictions.where(step=6, model=ENSEMBLE).with_value("subject").groups("subject")
    has_one_class_each = all(len(set(own.column("label"))) == 1 for own in subjects.values())
    header = ["Subject", "Fold", "Images", "Accuracy", *["Class", "Most of them called"] * has_one_class_each]
    table = Table("subjects", header, [])
    for subject, own in sorted(subjects.items(), key=lambda pair: -len(pair[1])):
        folds = {"test" if fold < 0 else str(fold + 1) for fold in own.column("fold")}
        fold = "several" if len(folds) > 1 else folds.pop()
        name = subject if show_ids else str(len(table.rows) + 1)
        row = [name, fold, str(len(own)), score(Metrics(own).score("accuracy"))]
        if has_one_class_each:
            row += [own.column("label")[0], statistics.mode(own.column("predicted"))]
        table.rows.append(row)
    return table


def _curves(found: Ensemble, number: int, model: str) -> Drawing:
    rows = [row for row in found.curves if (row.step, row.model) == (6, model) and row.fold >= 0]
    drawing = Drawing(
        f"{number}-training", f"{model}: training images (dashed) and a sample of held-out ones, by fold."
    )
    with drawn(drawing, height=2.6) as figure:
        for axes, key in zip(figure.subplots(1, 2, gridspec_kw={"wspace": 0.3}), ("accuracy", "loss"), strict=True):
            for fold, own in grouped(rows, lambda row: row.fold).items():
                for name, style in ((key, "--"), (f"validation_{key}", "-")):
                    colour = COLOURS[fold % len(COLOURS)]
                    axes.plot([r.epoch for r in own], [getattr(r, name) for r in own], style, color=colour, linewidth=1)
            axes.set(xlabel="Epoch", ylabel=key.capitalize())
    return drawing
