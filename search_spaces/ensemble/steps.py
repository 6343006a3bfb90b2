"""Steps 2 to 6. Each asks for the fits that it needs, and only those not yet on disk are run."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from functools import partial

from ...cluster.errors import HemostreamError, refuse
from ...cluster.fields import Progress, log
from ...cluster.job import Job
from ...cluster.storage import amend
from ...data.image_folds import TEST
from ...data.image_table import ImageTable
from ...sim.folder import CONFIG_FILE, PREDICTIONS_FILE
from ...sim.records import Record, read_records, write_records
from ...trainers.ensemble import saved
from ...trainers.ensemble.design import ENSEMBLE
from ..optimiser import bars, suggestion
from ..scalars import write_scalars
from ..search import search
from ..space import Space
from ..trials import run_list
from . import estimate
from .fits import Fitter
from .folder import CURVES_FILE, Ensemble, Fit, scores_of
from .settings import PAPER_OPTIMUM, STEPS, TOP_TRAINING, EnsembleSettings

EXCITED, JOINED = 4, 2
"""How many networks go on to steps 3 and 4."""


@dataclass
class Steps:
    job: Job
    settings: EnsembleSettings
    space: Space
    table: ImageTable
    progress: Progress

    def run(self) -> None:
        """Up to the last step asked for. Earlier ones that were not asked for must have been run before."""
        settings, last = self.settings, max(self.settings.steps or [len(STEPS)])
        single = partial(Fit.of_network, settings)
        if last < 2:
            return
        best = self._ranked(2, [single(name, False, 0) for name in settings.networks])[:EXCITED]
        if last < 3:
            return
        best = self._ranked(3, [single(name, True, 0) for name in best])
        if last < 4:
            return
        pair, top = best[:JOINED], settings.training(**TOP_TRAINING)
        amend(self.job.out.path / CONFIG_FILE, {"pair": pair})
        self._ranked(4, [Fit(list(two), True, 0, top, False) for two in itertools.combinations(best, JOINED)])
        if last < 5:
            return
        chosen = self._search(Fit(pair, True, 0, top, settings.search == "whole"))
        if last < 6:
            return
        # Every fold has branches of its own, which have not seen its subjects.
        folds = [*range(settings.folds), TEST]
        self._fit(6, [single(name, True, fold) for name in pair for fold in folds])
        self._fit(6, [replace(chosen, fold=fold) for fold in folds[:-1]])
        self._deliver(replace(chosen, fold=TEST))
        amend(self.job.out.path / CONFIG_FILE, {"training": asdict(chosen.training)})

    def _ranked(self, step: int, fits: list[Fit]) -> list[str]:
        """The networks, best on the validation fold first."""
        self._fit(step, fits)
        scores = [scores_of(self._read(fit, PREDICTIONS_FILE))[self.settings.metric] or 0 for fit in fits]
        return [fits[at].networks[0] for at in sorted(range(len(fits)), key=lambda at: -scores[at])]

    def _fit(self, step: int, fits: Sequence[Fit]) -> None:
        settings, out, failures = self.settings, self.job.out, []
        pending = [fit for fit in fits if self._is_pending(step, fit)]
        if pending and step == 2:
            self._estimate()
        if pending:
            log.info("Step %d of 7: %s (%d to train).", step, STEPS[step - 1], len(pending))
        location, count = out.location, itertools.count(1)

        def trial(config: Record) -> Record:
            Fitter(settings, location, Fit.of_record(config)).run()
            return {}

        def finished(config: Record, outcome: Record) -> None:
            out.pull((fit := Fit.of_record(config)).folder)
            failures.extend([f"{fit.model}: {outcome['cause']}"] * (outcome["status"] != "complete"))
            self.progress(next(count), len(pending))

        run_list(self.job, trial, [asdict(fit) for fit in pending], finished)
        refuse(f"Step {step} could not train everything. What it did train is kept:", failures)
        self._record(step, fits)

    def _search(self, usual: Fit) -> Fit:
        settings, space, location = self.settings, self.space, self.job.out.location

        def propose(number: int, rows: list[Record], running: list[Record]) -> Record:
            scored = [(row, row[settings.metric]) for row in rows]
            choice = suggestion(space, scored, running, settings.sampler, hash((settings.seed, number)) % 2**32)
            training = settings.training(**PAPER_OPTIMUM | choice | (space.point(PAPER_OPTIMUM) if not number else {}))
            return {"settings": asdict(training), "bars": bars(rows) if settings.prune else []}

        def fit_of(row: Record) -> Fit:
            return replace(usual, training=settings.training(**{name: row[name] for name in asdict(usual.training)}))

        def trial(config: Record) -> Record:
            return Fitter(settings, location, fit_of(config["settings"])).trial(config["bars"])

        if not Ensemble(self.job.out.path).trials:
            self._require(5)
        if not settings.steps or 5 in settings.steps:
            log.info("Step 5 of 7: search (%d trials).", settings.trials)
            search(self.job, trial, propose, settings, settings.metric, self.progress)
        found = Ensemble(self.job.out.path)
        if not (best := found.best_trial()):
            raise HemostreamError(f"No trial got a score. {' '.join({row['cause'] or '' for row in found.trials})}")
        return fit_of(best)

    def _deliver(self, fit: Fit) -> None:
        """The one fit that nothing runs beside gets Ray Train, and all the cores."""
        fitter = Fitter(self.settings, self.job.out.location, fit)
        if self._is_pending(6, fit):
            self.job.train(fitter.run, self.progress)
            self.job.out.pull(fit.folder)
        light = self.settings.size == "light"
        saved.save(
            self.job.out.path / "model", fitter.trained(), fit.networks, light, self.table.classes, self.table.crop
        )
        self._record(6, [fit])

    def _estimate(self) -> None:
        rates: dict[str, Record] = {}
        configs = [{"network": name} for name in self.settings.networks]
        timed = partial(estimate.timed, self.settings, self.job.out.location)
        run_list(self.job, timed, configs, lambda config, outcome: rates.update({config["network"]: outcome}))
        refuse("Some networks cannot run:", [f"{name}: {own['cause']}" for name, own in rates.items() if own["cause"]])
        low, high = map(math.ceil, estimate.minutes(self.settings, len(self.table.rows), rates, self.job.slots))
        log.info("All seven steps should take %d to %d minutes, depending on which networks win.", low, high)

    def _is_pending(self, step: int, fit: Fit) -> bool:
        if pending := not (self.job.out.path / fit.folder / CURVES_FILE).exists():
            self._require(step)
        return pending

    def _require(self, step: int) -> None:
        if self.settings.steps and step not in self.settings.steps:
            raise HemostreamError(f"Step {step} ({STEPS[step - 1]}) has not finished. Add it to --steps.")

    def _record(self, step: int, fits: Sequence[Fit]) -> None:
        """Put the fits' rows into the folder's two tables, in place of any that the same models had."""
        out, before = self.job.out.path, Ensemble(self.job.out.path)
        named = {(step, ENSEMBLE if step == 6 and fit.networks[1:] else fit.model, fit.fold): fit for fit in fits}
        for file, old in ((PREDICTIONS_FILE, before.predictions), (CURVES_FILE, before.curves)):
            rows = [row for row in old if (row["step"], row["model"], row["fold"]) not in named]
            for (_, model, fold), fit in named.items():
                rows += [{"step": step, "model": model, "fold": fold} | row for row in self._read(fit, file)]
            write_records(out / file, sorted(rows, key=lambda row: row["step"]))
        for fit in fits:
            curve = self._read(fit, CURVES_FILE)
            series = {name: {row["epoch"]: row[name] for row in curve} for name in curve[0] if name != "epoch"}
            write_scalars(out, fit.folder.name, series)

    def _read(self, fit: Fit, file: str) -> list[Record]:
        return read_records(self.job.out.path / fit.folder / file)
