"""`study.log`, the Optuna journal of an output folder, and trials in the form that Optuna stores."""

import json
import os
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution
from optuna.storages import JournalStorage
from optuna.storages.journal import JournalFileBackend
from optuna.storages.journal._file import BaseJournalFileLock
from optuna.trial import FrozenTrial, TrialState

from ..core.errors import DamagedError
from ..core.settings import Params
from .outcome import Outcome
from .overrides import value_of
from .space import holds
from .trials import Trial

STUDY_FILE = "study.log"
type Distributions = dict[str, BaseDistribution]


class _Owned(BaseJournalFileLock):
    """The one command that owns the folder is the only writer. Optuna's own lock would outlast a kill."""

    def acquire(self) -> bool:
        return True

    def release(self) -> None:
        """There is nothing to give up."""


class _ReadOnly(JournalFileBackend):
    def append_logs(self, logs: list[dict[str, Any]]) -> None:
        raise PermissionError("The dashboard changes nothing.")


def open_journal(path: Path, *, to_write: bool) -> JournalStorage:
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    if to_write and path.exists():
        content = path.read_bytes()
        if not content.endswith(b"\n"):  # A kill or a full disk has cut the last record.
            os.truncate(path, content.rfind(b"\n") + 1)
    try:
        return JournalStorage((JournalFileBackend if to_write else _ReadOnly)(str(path), _Owned()))
    except (KeyError, ValueError) as error:
        raise DamagedError(
            f"{path} is damaged. Move it away, and it is made again from the table of trials."
        ) from error


def state_of(trial: Trial, metrics: Sequence[str]) -> tuple[TrialState, list[float] | None]:
    values = [value for metric in metrics if (value := trial.result(metric)) is not None]
    if trial.status == "complete" and len(values) == len(metrics):
        return TrialState.COMPLETE, values
    return TrialState.PRUNED if trial.status == "pruned" else TrialState.FAIL, None


def attributes(trial: Trial) -> Params:
    """With these, Optuna's trial is the whole record."""
    outcome = {name: value for name, value in asdict(trial.outcome).items() if name != "traceback"}
    return {"trial": trial.name, "settings": trial.settings, **outcome}


def trial_of(stored: FrozenTrial) -> Trial:
    own = dict(stored.user_attrs)
    return Trial(own.pop("trial"), own.pop("settings"), Outcome(**own))


def frozen(trial: Trial, metrics: Sequence[str], space: Distributions, like: FrozenTrial | None = None) -> FrozenTrial:
    """A finished trial to add to a study, with the times and the curve of the one that it is `like`."""
    state, values = state_of(trial, metrics)
    params = parameters(trial.settings, space)
    curve = {step: value for step, value in enumerate(trial.outcome.curve or [], start=1) if value is not None}
    made = optuna.create_trial(
        state=state,
        values=values,
        params=params,
        distributions={name: space[name] for name in params},
        intermediate_values={} if metrics[1:] else like.intermediate_values if like else curve,
        user_attrs=attributes(trial),
    )
    if like:
        made.datetime_start, made.datetime_complete = like.datetime_start, like.datetime_complete
    return made


def parameters(settings: Params, space: Mapping[str, BaseDistribution]) -> Params:
    """Those of the settings that lie in the space."""
    values = {name: _plain(settings, name) for name in space}
    return {name: value for name, value in values.items() if holds(space[name], value)}


def observed(settings: Sequence[Params], names: Sequence[str]) -> Distributions:
    """A space that holds all of these settings."""
    found: Distributions = {}
    for name in names:
        values = list(dict.fromkeys(_plain(own, name) for own in settings))
        if not all(type(value) in (int, float) for value in values):
            found[name] = CategoricalDistribution(values)
        elif all(isinstance(value, int) for value in values):
            found[name] = IntDistribution(min(values), max(values))
        else:
            found[name] = FloatDistribution(min(values), max(values), log=name == "learning_rate")
    return found


def _plain(settings: Params, name: str) -> Any:
    """Optuna's parameters are plain values."""
    value = value_of(settings, name)
    return json.dumps(value) if isinstance(value, dict | list) else value
