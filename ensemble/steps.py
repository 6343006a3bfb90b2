"""Steps 2 to 6. Each asks for the fits that it needs, and only those not yet on disk are run."""

import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path
from typing import cast

import numpy as np
import pyarrow as pa

from ..cluster.job import Job
from ..core.arrow import read_rows, write_rows
from ..core.errors import HemostreamError, refuse
from ..core.files import amend
from ..core.progress import Progress, log
from ..core.settings import Params, given
from ..evaluation.predictions import Predictions
from ..search_spaces.outcome import Outcome, Report, Task, error_file
from ..search_spaces.runner import run_list
from ..search_spaces.search import Goal, search
from ..search_spaces.space import Space
from ..search_spaces.study import NETWORKS, LiveStudy
from ..search_spaces.tensorboard import write_scalars
from ..search_spaces.trials import Trial
from ..sim.folder import CONFIG_FILE, PREDICTIONS_FILE
from ..trainers.recipes import TrainingSettings
from . import duration
from .baselines import baseline_folder, baseline_name, run_baselines
from .blends import blend
from .classifier import save_classifier
from .epochs import epoch_point, run_fit, run_trial
from .fit import Fit, excited_count
from .folder import BASELINES, CURVES_FILE, Ensemble, scores_of
from .folds import CHOOSING, TEST
from .image_table import ImageTable
from .learners import Workspace
from .manifest import ENSEMBLE
from .recipes import HEAD_TRAINING, PAPER_OPTIMUM, ImageRecipe
from .records import ALL_CURVES, FIT_PREDICTIONS, Epoch, ModelEpoch
from .settings import STEPS, EnsembleSettings


@dataclass
class Steps:
    job: Job
    settings: EnsembleSettings
    space: Space
    table: ImageTable
    progress: Progress

    def run(self) -> None:
        """Up to the last step asked for. Earlier ones that were not asked for must have been run before."""
        settings = self.settings
        last = max(settings.steps or [len(STEPS)])
        single = partial(Fit.of_network, settings)
        if last < 2:
            return
        ranked = self._ranked(2, settings.candidates)
        if last < 3:
            return
        best = self._ranked(3, ranked[: excited_count(settings)])
        if last < 4:
            return
        pair = self._best_blend(best) if settings.search == "votes" else self._best_two(best)
        amend(self.job.out.path / CONFIG_FILE, {"pair": pair})
        log.info("Step 4 of 7 chose the pair %s and %s.", *pair)
        if last < 5:
            return
        # Every fold has branches of its own, which have not seen its subjects.
        folds = [*range(settings.folds), TEST]
        if settings.search == "votes":
            # The test set's branches fill the cores that the folds' would leave idle, and short fits go last.
            ahead = folds if not settings.steps or {5, 6} <= set(settings.steps) else folds[:-1]
            fits = [single(name, True, fold) for name in pair for fold in ahead]
            self._train(5, sorted(fits, key=lambda fit: (not fit.whole, fit.fold != TEST)))
        chosen = self._search(Fit(pair, True, CHOOSING, settings.recipe(HEAD_TRAINING), settings.search == "whole"))
        if last < 6:
            return
        self._fit(6, [single(name, True, fold) for name in pair for fold in folds])
        self._fit(6, [replace(chosen, fold=fold) for fold in folds[:-1]])
        self._deliver(replace(chosen, fold=TEST))
        amend(self.job.out.path / CONFIG_FILE, {"training": asdict(chosen.recipe)})
        self._baselines([None, *[name for name in [*best, *ranked] if settings.is_pretrained(name)][:1]])

    def _ranked(self, step: int, networks: list[str]) -> list[str]:
        """Best on the validation fold first."""
        fits = {name: Fit.of_candidate(self.settings, name, step) for name in networks}
        self._fit(step, list(fits.values()))
        return sorted(fits, key=lambda name: -(scores_of(self._predictions(fits[name]))[self.settings.metric] or 0))

    def _best_two(self, ranked: list[str]) -> list[str]:
        """The paper's choice. The other pairs are trained for comparison."""
        recipe = self.settings.recipe(HEAD_TRAINING)
        self._fit(4, [Fit(list(two), True, CHOOSING, recipe, False) for two in itertools.combinations(ranked, 2)])
        return ranked[:2]

    def _best_blend(self, ranked: list[str]) -> list[str]:
        """The two whose votes add up best, which need not be the best two."""
        alone = {name: self._predictions(Fit.of_candidate(self.settings, name, 3)) for name in ranked}
        blends = {(a, b): blend(self.table, alone[a], alone[b]) for a, b in itertools.combinations(ranked, 2)}
        self._record_models(4, {f"se-{a}+se-{b}": rows for (a, b), (rows, _) in blends.items()})
        return list(min(blends, key=lambda two: blends[two][1]))

    def _fit(self, step: int, fits: Sequence[Fit]) -> None:
        self._train(step, fits)
        self._record(step, fits)

    def _train(self, step: int, fits: Sequence[Fit]) -> None:
        pending = [Task(fit.folder.name, fit) for fit in fits if self._is_pending(step, fit)]
        if pending and step == 2:
            self._estimate()
        if pending:
            doing = "first train the pair on every fold" if step == 5 else STEPS[step - 1]
            log.info("Step %d of 7: %s (%d to train).", step, doing, len(pending))
        count = itertools.count(1)
        failures = []

        def finished(task: Task[Fit], outcome: Outcome) -> Outcome:
            self.job.out.pull(task.config.folder)
            if outcome.status != "complete":
                failures.append(f"{task.config.model}: {outcome.cause} (see {error_file(task.name)})")
            elif task.config.fold != TEST:
                outcome = replace(outcome, results=scores_of(self._predictions(task.config)))
            self.progress(next(count), len(pending))
            return outcome

        if pending:
            study = LiveStudy(self.job.out, NETWORKS, self.settings.metric, "validation_accuracy", {})
            run_list(self.job, partial(run_fit, self.settings, self.job.out.location), pending, finished, study)
        refuse(f"Step {step} could not train everything. What it did train is kept:", failures)

    def _search(self, usual: Fit) -> Fit:
        settings, space = self.settings, self.space
        location = self.job.out.location
        optimum = settings.recipe(PAPER_OPTIMUM)

        def fixed(number: int, trials: list[Trial], running: list[Params]) -> Params:
            return {} if number else space.point(given(PAPER_OPTIMUM, TrainingSettings))

        def fit_with(chosen: Params) -> Fit:
            values = {name: value for name, value in chosen.items() if value is not None}
            return replace(usual, recipe=ImageRecipe(**values))

        def work(chosen: Params, report: Report) -> Outcome:
            return run_trial(settings, location, fit_with(chosen), report)

        if not Ensemble(self.job.out.path).trials:
            self._require(5)
        if not settings.steps or 5 in settings.steps:
            log.info("Step 5 of 7: search (%d trials).", settings.trials)
            goal = Goal(settings.metric, asdict(optimum), space.distributions, fixed, settings.seed)
            search(self.job, work, goal, settings, self.progress)
        found = Ensemble(self.job.out.path)
        best = found.best_trial()
        if not best:
            causes = {trial.outcome.cause or "" for trial in found.trials}
            raise HemostreamError(f"No trial got a score. {' '.join(sorted(causes))}")
        return fit_with(best.settings)

    def _deliver(self, fit: Fit) -> None:
        """The one fit that nothing runs beside gets Ray Train, and all the cores."""
        out = self.job.out
        if self._is_pending(6, fit):
            self.job.train(partial(_with_progress, self.settings, out.location, fit), self.progress)
            out.pull(fit.folder)
        network = Workspace(self.settings, out.location).learner(fit).trained()
        save_classifier(out.path / "model", network, fit.networks, self.settings, self.table)
        self._record(6, [fit])

    def _baselines(self, networks: list[str | None]) -> None:
        """The area's, and that of the best pretrained network if there is one. They get all the cores."""
        out = self.job.out
        files = {network: out.path / baseline_folder(network) / PREDICTIONS_FILE for network in networks}
        if pending := [network for network, file in files.items() if not file.exists()]:
            self.job.train(partial(run_baselines, self.settings, out.location, pending))
            for network in pending:
                out.pull(baseline_folder(network))
        found = {baseline_name(network): Predictions.read(file, FIT_PREDICTIONS) for network, file in files.items()}
        self._record_models(BASELINES, found)

    def _estimate(self) -> None:
        outcomes: dict[str, Outcome] = {}
        tasks = [Task[str](name, name) for name in self.settings.candidates]
        timed = partial(duration.timed, self.settings, self.job.out.location)
        run_list(
            self.job, lambda name, _: timed(name), tasks, lambda task, outcome: outcomes.update({task.name: outcome})
        )
        refuse("Some networks cannot run:", [f"{name}: {own.cause}" for name, own in outcomes.items() if own.cause])
        costs = {name: duration.Costs(**cast(Mapping[str, float], own.results)) for name, own in outcomes.items()}
        low, high = map(math.ceil, duration.minutes(self.settings, len(self.table), costs, self.job.slots))
        span = f"{low} to {high} minutes, depending on which networks win" if low < high else f"about {low} minutes"
        log.info("All seven steps should take %s.", span)

    def _is_pending(self, step: int, fit: Fit) -> bool:
        if (self.job.out.path / fit.folder / CURVES_FILE).exists():
            return False
        self._require(step)
        return True

    def _require(self, step: int) -> None:
        if self.settings.steps and step not in self.settings.steps:
            raise HemostreamError(f"Step {step} ({STEPS[step - 1]}) has not finished. Add it to --steps.")

    def _record(self, step: int, fits: Sequence[Fit]) -> None:
        """Put the fits' rows into the folder's two tables, in place of any that the same models had."""
        out = self.job.out.path
        before = Ensemble(out)
        named = {(step, ENSEMBLE if step == 6 and fit.is_ensemble else fit.model, fit.fold): fit for fit in fits}
        keys = zip(*map(before.predictions.column, ("step", "model", "fold")), strict=True)
        predictions = [before.predictions.filter(np.array([key not in named for key in keys], bool))]
        curves = [epoch for epoch in before.curves if (epoch.step, epoch.model, epoch.fold) not in named]
        for (_, model, fold), fit in named.items():
            predictions.append(_of_model(self._predictions(fit), step, model))
            curve = read_rows(out / fit.folder / CURVES_FILE, Epoch)
            curves += [ModelEpoch(**vars(epoch), step=step, model=model, fold=fold) for epoch in curve]
            write_scalars(out, fit.folder.name, map(epoch_point, curve))
        Predictions.concat(predictions).sorted_by("step").write(out / PREDICTIONS_FILE)
        write_rows(out / CURVES_FILE, sorted(curves, key=lambda epoch: epoch.step), ALL_CURVES)

    def _record_models(self, step: int, models: Mapping[str, Predictions]) -> None:
        """Put these predictions, which have no curves, in place of the step's."""
        others = Ensemble(self.job.out.path).predictions
        others = others.filter(np.array(others.column("step")) != step)
        found = [_of_model(rows, step, model) for model, rows in models.items()]
        Predictions.concat([*found, others]).sorted_by("step").write(self.job.out.path / PREDICTIONS_FILE)

    def _predictions(self, fit: Fit) -> Predictions:
        return Predictions.read(self.job.out.path / fit.folder / PREDICTIONS_FILE, FIT_PREDICTIONS)


def _of_model(rows: Predictions, step: int, model: str) -> Predictions:
    table = rows.table.add_column(0, "model", pa.repeat(model, len(rows)))
    return Predictions(table.add_column(0, "step", pa.repeat(step, len(rows))))


def _with_progress(settings: EnsembleSettings, out: Path, fit: Fit, progress: Progress) -> Outcome:
    return run_fit(settings, out, fit, lambda point: progress(point.step, fit.recipe.epochs))
