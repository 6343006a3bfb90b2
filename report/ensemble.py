"""The report of `ensemble`: the paper's tables and figures, and the scores by subject that it lacks."""

from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path

from ..search_spaces.ensemble.folder import SCORES, Ensemble, scores_of
from ..sim.metrics import grouped
from ..sim.records import Record
from ..sim.scores import Scores
from ..trainers.ensemble.design import ENSEMBLE
from . import tables
from .drawing import COLOURS, Drawing, drawn
from .matrices import confusion
from .page import Section, settings_table, write_page
from .tables import SCORE_NAMES, Table, score, spread


def write_ensemble_report(found: Ensemble, path: Path) -> None:
    crossed, tested, config = found.scored(6), found.scored(6, test=True), found.config
    by_model = list(enumerate(crossed.items(), start=1))
    sections = [
        Section(
            "Cross-validation",
            "Out-of-fold predictions, pooled. Each fold has its own branches. Precision, recall and F1 are weighted by "
            "class size. Networks and settings were chosen on fold 1, so that fold flatters them a little.",
            [score_table(crossed, "cross-validation")],
            [confusion(rows, f"{n}-confusion", f"{model}, out of fold.") for n, (model, rows) in by_model],
        ),
        Section("Test set", "Trained on all folds. Nothing was chosen on these images.", [score_table(tested, "test")]),
        Section("By fold", "As in the paper's Tables 5 to 7.", [_folds(n, *model) for n, model in by_model]),
        Section("Training", drawings=[_curves(found, n, model) for n, (model, _) in by_model]),
        Section(
            "Step 2: the networks", "On fold 1, as in the paper's Table 3.", [score_table(found.scored(2), "step-2")]
        ),
        Section("Step 3: with squeeze-and-excitation", "Table 4.", [score_table(found.scored(3), "step-3")]),
        Section(
            "Step 4: pairs",
            "Table 8. Only the dense layers are trained here. The pair that goes on is step 3's best two.",
            [score_table(found.scored(4), "step-4")],
        ),
        Section("Step 5: the search", tables=[tables.searched(found.trials, config["searched"], found.metric)]),
        Section("By subject", "The ensemble, out of fold and on the test set.", [_subjects(found)]),
        Section("Left out", tables=[Table("unfinished", ["Reason"], [[line] for line in config["skipped"]])]),
        Section("Settings", tables=[settings_table([config["settings"]], ["Value"])], folded=True),
    ]
    write_page(path, Path(config["images"]).name, f"Split by {config['split']}.", ensemble_sentences(found), sections)


def ensemble_sentences(found: Ensemble) -> list[str]:
    summary, config, sentences = found.summary(), found.config, []
    for key, where in (("cross_validation", f"In cross-validation by {config['split']}"), ("test", "On the test set")):
        if scores := summary[key]:
            counts = Counter(row["label"] for row in found.scored(6, test=key == "test")[ENSEMBLE])
            images = ", ".join(f"{count} {name}" for name, count in sorted(counts.items()))
            sentences.append(
                f"{where}, the ensemble has a weighted F1 of {score(scores['weighted_f1'])} and a balanced accuracy of "
                f"{score(scores['balanced_accuracy'])} ({images} images)."
            )
    if pair := summary["pair"]:
        best = config.get("training") or found.best_trial()  # A search may have gone on since step 6.
        chosen = [f"{name} {tables.setting(best[name])}" for name in config["searched"]] if best else []
        sentences.append(f"It joins se-{pair[0]} and se-{pair[1]}{', with ' * bool(chosen)}{', '.join(chosen)}.")
    if config["split"] == "image":
        why = "" if config["has_subjects"] else ", because the images are not in folders by subject"
        sentences.append(f"The split is by image{why}. That overstates the scores on people that it has not seen.")
    return sentences if summary["test"] else [*sentences, "Not all steps have run."]


def score_table(models: Mapping[str, Sequence[Record]], name: str) -> Table:
    rows = [[model, *map(score, scores_of(own).values())] for model, own in models.items()]
    return Table(name, ["Model", *(SCORE_NAMES[key] for key in SCORES)], rows)


def _folds(number: int, model: str, rows: Sequence[Record]) -> Table:
    folds = {f"fold {fold + 1}": own for fold, own in sorted(grouped(rows, "fold").items())}
    table, each = score_table(folds, f"{number}-folds"), [scores_of(own) for own in folds.values()]
    table.header[0] = model
    table.rows.append(["mean", *(spread([own[key] for own in each if own[key] is not None]) for key in SCORES)])
    return table


def _subjects(found: Ensemble) -> Table:
    rows = [row for test in (False, True) for row in found.scored(6, test=test).get(ENSEMBLE, []) if row["subject"]]
    table = Table("subjects", ["Subject", "Class", "Fold", "Images", "Accuracy", "Most of them called"], [])
    for subject, own in sorted(grouped(rows, "subject").items(), key=lambda pair: -len(pair[1])):
        label, called = (Counter(row[key] for row in own).most_common(1)[0][0] for key in ("label", "predicted"))
        folds = {"test" if row["fold"] < 0 else str(row["fold"] + 1) for row in own}
        fold = "several" if len(folds) > 1 else folds.pop()
        table.rows.append([subject, label, fold, str(len(own)), score(float(Scores(own).accuracy())), called])
    return table


def _curves(found: Ensemble, number: int, model: str) -> Drawing:
    rows = [row for row in found.curves if (row["step"], row["model"]) == (6, model) and row["fold"] >= 0]
    drawing = Drawing(f"{number}-training", f"{model}: training (dashed) and held-out images, a colour for each fold.")
    with drawn(drawing, height=2.6) as figure:
        for axes, key in zip(figure.subplots(1, 2, gridspec_kw={"wspace": 0.3}), ("accuracy", "loss"), strict=True):
            for fold, own in grouped(rows, "fold").items():
                for name, style in ((key, "--"), (f"validation_{key}", "-")):
                    colour = COLOURS[fold % len(COLOURS)]
                    axes.plot([r["epoch"] for r in own], [r[name] for r in own], style, color=colour, linewidth=1)
            axes.set(xlabel="Epoch", ylabel=key.capitalize())
    return drawing
