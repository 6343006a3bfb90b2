"""A study in `study.log` that follows trials as they run, for Optuna's sampler, its pruner and the dashboards."""

import shutil
import time
import warnings
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import optuna
from optuna.distributions import check_distribution_compatibility
from optuna.storages import BaseStorage
from optuna.study import StudyDirection
from optuna.trial import FrozenTrial, TrialState

from ..core.errors import StorageError
from ..core.files import replacing
from ..core.progress import log
from ..core.s3 import Mirror, shown
from ..core.settings import Params
from .journal import STUDY_FILE, Distributions, attributes, frozen, open_journal, parameters, state_of, trial_of
from .outcome import Point
from .pruning import HopelessPruner
from .tensorboard import Scalars
from .trials import Trial, scored

SCORES, FRONT = "scores", "score against memory"
"""Optuna cannot keep curves in a study with two goals, so the Pareto front has one of its own."""
NETWORKS = "networks"
"""The study of an ensemble's fits."""
UPLOAD_SECONDS = 5
_ENDED = (TrialState.COMPLETE, TrialState.PRUNED, TrialState.FAIL)


class LiveStudy:
    def __init__(
        self, out: Mirror, name: str, metric: str, tag: str, space: Distributions, earlier: Sequence[Trial] = ()
    ) -> None:
        """The scalar `tag` is a trial's curve. Of the `earlier` trials, those that the study lacks are added."""
        self._out, self._metric, self._tag, self._space = out, metric, tag, space
        self._storage = _fitting_journal(out.path / STUDY_FILE, name, metric, space)
        self.study = study_in(self._storage, name, [metric])
        self.study.pruner = HopelessPruner()
        self.running: dict[int | str, optuna.Trial] = {}
        self._scalars: dict[int | str, Scalars] = {}
        self._uploaded = 0.0
        self._is_announced = False
        for _ in self.study.get_trials(states=[TrialState.WAITING]):  # Left by a kill within `start`.
            self.study.ask()
        known = {trial.name for trial in self.trials}
        for trial in earlier:
            if trial.name in self.interrupted:
                self.start(trial.name, trial.settings)
                self._tell(trial)
            elif trial.name not in known:
                self.study.add_trial(frozen(trial, [metric], space))
        self._extend_front()

    @property
    def trials(self) -> list[Trial]:
        """Those that have ended."""
        return [trial_of(own) for own in self.study.get_trials(False, _ENDED)]

    @property
    def interrupted(self) -> dict[int | str, FrozenTrial]:
        """Those that an earlier command left running."""
        started = {own.user_attrs["trial"]: own for own in self.study.get_trials(False, [TrialState.RUNNING])}
        return {name: own for name, own in started.items() if name not in self.running}

    def start(self, name: int | str, fixed: Params) -> optuna.Trial:
        """The sampler chooses what is not `fixed`. An interrupted trial starts again as it was."""
        if not self._is_announced and self.study.study_name in (SCORES, NETWORKS):
            log.info("To watch the trials: hemostream dashboard %s", shown(self._out.location))
            self._is_announced = True
        if earlier := self.interrupted.get(name):
            self._storage.set_trial_state_values(earlier._trial_id, TrialState.WAITING)
        else:
            self.study.enqueue_trial(parameters(fixed, self._space), {"trial": name})
        with warnings.catch_warnings(action="ignore"):
            self.running[name] = self.study.ask(self._space)
        return self.running[name]

    def report(self, name: int | str, points: Sequence[Point]) -> bool:
        """Returns whether the pruner would stop the trial."""
        trial = self.running[name]
        if name not in self._scalars:
            self._scalars[name] = Scalars(self._out.path, self._scalars_name(name))
        self._scalars[name].write(points)
        for point in points:
            if (value := point.scalars.get(self._tag)) is not None:
                with warnings.catch_warnings(action="ignore"):  # A trial that starts again repeats its steps.
                    trial.report(value, point.step)
        if time.monotonic() - self._uploaded > UPLOAD_SECONDS:
            self._upload()
        return any(point.judged for point in points) and trial.should_prune()

    def finish(self, trial: Trial) -> None:
        self._tell(trial)
        if scalars := self._scalars.pop(trial.name, None):
            scalars.close()
        self._extend_front()
        self._upload()
        trials = self.trials
        best = max(scored(trials, self._metric), key=lambda pair: pair[1], default=None)
        log.info(
            "Trial %s: %s. Finished: %d, running: %d.%s",
            trial.name,
            trial.status if (value := trial.result(self._metric)) is None else f"{value:.3f}",
            len(trials),
            len(self.running),
            f" Best {self._metric}: {best[1]:.3f}, by {best[0].name}." if best else "",
        )

    def _tell(self, trial: Trial) -> None:
        running = self.running.pop(trial.name)
        if trial.status == "pruned":  # It was stopped before it could say.
            stored = self._storage.get_trial(running._trial_id)
            curve = [stored.intermediate_values.get(step + 1) for step in range(stored.last_step or 0)]
            seconds = time.time() - stored.datetime_start.timestamp() if stored.datetime_start else None
            trial = replace(trial, outcome=replace(trial.outcome, results={"seconds": seconds}, curve=curve))
        for key, value in attributes(trial).items():
            running.set_user_attr(key, value)
        state, values = state_of(trial, [self._metric])
        self.study.tell(running, values, state)

    def _extend_front(self) -> None:
        if self.study.study_name == SCORES:
            extend_front(self._storage, self.study, self._metric, self._space)

    def _scalars_name(self, name: int | str) -> str:
        if isinstance(name, int):
            return f"trial-{name}"
        return name if self.study.study_name in (SCORES, NETWORKS) else f"{self.study.study_name}/{name}"

    def _upload(self) -> None:
        """What cannot be uploaded now goes with the next upload."""
        with suppress(StorageError):
            self._out.push()
        self._uploaded = time.monotonic()


def study_in(storage: BaseStorage, name: str, metrics: list[str]) -> optuna.Study:
    directions = [
        StudyDirection.MINIMIZE if metric == "memory_bytes" else StudyDirection.MAXIMIZE for metric in metrics
    ]
    study = optuna.create_study(storage=storage, study_name=name, directions=directions, load_if_exists=True)
    if study.metric_names != metrics:
        with warnings.catch_warnings(action="ignore", category=optuna.exceptions.ExperimentalWarning):
            study.set_metric_names(metrics)
    return study


def extend_front(storage: BaseStorage, scores: optuna.Study, metric: str, space: Distributions) -> None:
    ended = [own for own in scores.get_trials(False, [TrialState.COMPLETE]) if trial_of(own).result("memory_bytes")]
    if ended:
        metrics = [metric, "memory_bytes"]
        front = study_in(storage, FRONT, metrics)
        known = {own.user_attrs["trial"] for own in front.get_trials(False)}
        front.add_trials(
            frozen(trial_of(own), metrics, space, own) for own in ended if own.user_attrs["trial"] not in known
        )


def _fitting_journal(path: Path, name: str, metric: str, space: Distributions) -> BaseStorage:
    """A study cannot change a list of choices. If the space has, its trials move to a new study, in one commit."""
    storage = open_journal(path, to_write=True)
    stored = study_in(storage, name, [metric]).trials
    if all(_fits(own, space) for own in stored):
        return storage
    with replacing(path) as partial:
        shutil.copyfile(path, partial)
        copy = open_journal(partial, to_write=True)
        for own in {name, *[FRONT] * (name == SCORES)} & set(optuna.get_all_study_names(copy)):
            optuna.delete_study(study_name=own, storage=copy)
        ended = [own for own in stored if own.state in _ENDED]
        study_in(copy, name, [metric]).add_trials(frozen(trial_of(own), [metric], space, own) for own in ended)
    return open_journal(path, to_write=True)


def _fits(trial: FrozenTrial, space: Distributions) -> bool:
    try:
        for name in space.keys() & trial.distributions.keys():
            check_distribution_compatibility(trial.distributions[name], space[name])
    except ValueError:
        return False
    return trial.state not in _ENDED or parameters(trial.user_attrs["settings"], space).keys() <= trial.params.keys()
