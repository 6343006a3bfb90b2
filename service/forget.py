"""Removing a patient from every cohort, model, run, log and explanation in some folders, and keeping them out."""

from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from ..core.arrow import read_parquet, write_parquet
from ..core.errors import DamagedError, HemostreamError, some
from ..core.files import owning, read_json
from ..core.progress import log
from ..core.s3 import editing, fetch, refresh_copies, shown
from ..data import store
from ..data.barred import Barred
from ..data.spellings import id_key
from ..data.store import Cohort, is_cohort
from ..data.writer import remove_samples
from ..sim.checkpoints import Checkpoints
from ..sim.folder import (
    ATTENDED_FILE,
    CONFIG_FILE,
    KEPT_FILE,
    PREDICTIONS_FILE,
    REPORT_FILE,
    SAMPLES_FILE,
    SUMMARY_FILE,
)
from ..trainers import model_folder, snapshot
from ..trainers.model import Learned, entry_of
from ..trainers.model_folder import ModelFolder, locate
from . import explanation, prediction_log
from .explanation import Explanation
from .prediction_log import PredictionLog


@dataclass(frozen=True)
class Stores:
    """What a folder holds, at any depth."""

    cohorts: list[Path]
    models: list[Path]
    """With that of every run, finished or not."""
    runs: list[Path]
    logs: list[Path]
    explanations: list[Path]

    @classmethod
    def within(cls, folder: Path) -> Stores:
        runs = list(_marked(folder, CONFIG_FILE, "run"))
        models = {*_marked(folder, model_folder.MANIFEST, "model"), *(run / "model" for run in runs)}
        cohorts = [path for path in _marked(folder, store.MANIFEST, "cohort") if is_cohort(path)]
        logs, explanations = (list(_marked(folder, CONFIG_FILE, own.KIND)) for own in (prediction_log, explanation))
        return cls(cohorts, sorted(models), runs, logs, explanations)

    def entries(self) -> Iterator[Learned]:
        for path in self.cohorts:
            cohort = Cohort(path, whole=False)
            yield from (entry_of(sample, cohort) for sample in cohort.samples)
        for path in self.models:
            yield from ModelFolder.open_or_new(path).learned()
        tables = [PredictionLog(path).table for path in self.logs]
        tables += [own for path in self.explanations if (own := Explanation(path).tables.get("diagnoses"))]
        tables += [read_parquet(run / SAMPLES_FILE) for run in self.runs if (run / SAMPLES_FILE).exists()]
        for table in tables:
            yield from _entries_in(table)


def _entries_in(table: Any, prefix: str = "") -> list[Learned]:
    ids = [table[prefix + name].to_pylist() for name in ("sample_id", "patient_id")]
    digests = table[prefix + "digest"].to_pylist() if prefix + "digest" in table.column_names else [""] * len(table)
    return [Learned(sample, patient, "", digest) for sample, patient, digest in zip(*ids, digests, strict=True)]


def _marked(folder: Path, name: str, kind: str) -> Iterator[Path]:
    for path in sorted(folder.rglob(name)):
        try:
            found = read_json(path).get("format")
        except DamagedError:  # It may be some other program's file.
            log.warning("%s cannot be read, so its folder is passed over.", path)
            continue
        if found == kind:
            yield path.parent


@dataclass
class Patient:
    patient_id: str
    exact: bool
    """Whether an id that is spelled alike is another patient's."""
    samples: set[tuple[str, str]] = field(default_factory=set)
    """The ids and digests of theirs. They find samples that were learned before they were linked to this patient."""
    marks: set[str] = field(default_factory=set)
    """Hashes of those that were forgotten before."""

    def is_named(self, patient_id: str) -> bool:
        return patient_id == self.patient_id if self.exact else id_key(patient_id) == id_key(self.patient_id)

    def owns(self, entry: Learned) -> bool:
        by_id = not entry.digest or entry.patient_id == entry.sample_id
        was_theirs = entry.patient_id == entry.sample_id and Barred({"": sorted(self.marks)}).bars(entry, entry.digest)
        return (
            self.is_named(entry.patient_id)
            or was_theirs
            or any(
                (by_id and entry.sample_id == name) or (digest and entry.digest == digest)
                for name, digest in self.samples
            )
        )


def forget_patient(patient_id: str, folders: Sequence[Path | str], redraw: Callable[[Path], None]) -> dict[Path, int]:
    """Returns how many of their samples each folder held. `redraw` writes a folder's report again."""
    stores = _stores_in(patient_id, folders)
    cohorts = [Cohort(path, whole=False) for own in stores.values() for path in own.cohorts]
    patient = Patient(patient_id, exact=any(cohort.history.reading.get("exact_ids") for cohort in cohorts))
    entries = {folder: list(own.entries()) for folder, own in stores.items()}
    patient.samples = {
        (entry.sample_id, entry.digest)
        for own in entries.values()
        for entry in own
        if patient.is_named(entry.patient_id)
    }
    models = [ModelFolder.open_or_new(path) for own in stores.values() for path in own.models]
    for barred in (*(cohort.history.forgotten for cohort in cohorts), *(model.forgotten for model in models)):
        patient.marks |= set() if patient.exact else barred.marks_of(patient_id)
    if not cohorts and any(own.logs or own.explanations for own in stores.values()):
        log.warning(
            "A log or an explanation that was made from files knows samples, and not whose they are. If the patient "
            "has samples under other ids, name their cohort too, or forget each sample's id."
        )
    removed = {}
    for folder in sorted(stores, key=lambda own: bool(stores[own].cohorts)):  # Cohorts last: a repeat needs them.
        with editing(folder) as mirror:
            scored = _forget_in(mirror.path, patient, redraw)
        refresh_copies(folder)
        removed[locate(folder)] = len(scored | {entry.sample_id for entry in entries[folder] if patient.owns(entry)})
    return removed


def allow_patient(patient_id: str, folders: Sequence[Path | str]) -> None:
    """Let a forgotten id be stored and learned again."""
    for folder in _stores_in(patient_id, folders):
        with editing(folder) as mirror, ExitStack() as locks:
            stores = _owned(mirror.path, locks)
            for model in (ModelFolder.open_or_new(path) for path in stores.models):
                model.forgotten = model.forgotten.minus(patient_id)
                model.commit()
            for record in map(PredictionLog, stores.logs):
                with record.barring(record.forgotten.minus(patient_id)):
                    pass
            for cohort in (Cohort(path, whole=False) for path in stores.cohorts):
                remove_samples(
                    cohort, (), replace(cohort.history, forgotten=cohort.history.forgotten.minus(patient_id))
                )


def _stores_in(patient_id: str, folders: Sequence[Path | str]) -> dict[Path, Stores]:
    """A mistake stops all before any change."""
    if not patient_id:
        raise HemostreamError("The patient id is empty.")
    stores = {Path(folder): Stores.within(fetch(folder)) for folder in folders}
    if empty := [shown(folder) for folder, own in stores.items() if not any(vars(own).values())]:
        raise HemostreamError(f"There is no Hemostream cohort, model, run, log or explanation in {some(empty)}.")
    return stores


def _owned(folder: Path, locks: ExitStack) -> Stores:
    stores = Stores.within(folder)
    for path in {*stores.cohorts, *stores.models, *stores.runs, *stores.explanations} - {folder}:
        locks.enter_context(owning(path))
    return stores


def _forget_in(folder: Path, patient: Patient, redraw: Callable[[Path], None]) -> set[str]:
    """Returns their samples that runs had scored."""
    with ExitStack() as locks:
        stores = _owned(folder, locks)
        scored = {run: _forget_in_run(run, patient) for run in stores.runs}
        scored |= {path: _forget_in_explanation(Explanation(path), patient) for path in stores.explanations}
        for record in map(PredictionLog, stores.logs):
            with record.barring(record.forgotten.plus(patient.patient_id, patient.samples, patient.marks)):
                _remove_rows(record.files, patient)
        for path in stores.models:
            model = ModelFolder.open_or_new(path)
            model.forgotten = model.forgotten.plus(patient.patient_id, patient.samples)
            model.erase(patient.owns)
            _warn_of(model.unlisted())
        changed = [run for run, names in scored.items() if names]
        for page in folder.rglob(REPORT_FILE):
            if (page.parent / CONFIG_FILE).exists() and any(run.is_relative_to(page.parent) for run in changed):
                redraw(page.parent)
        for cohort in (Cohort(path, whole=False) for path in stores.cohorts):
            theirs = {sample.sample_id for sample in cohort.samples if patient.owns(entry_of(sample, cohort))}
            forgotten = cohort.history.forgotten.plus(patient.patient_id, patient.samples)
            remove_samples(cohort, theirs, replace(cohort.history, forgotten=forgotten))
            used = {place.shard for place in Cohort(cohort.folder, whole=False).places.values()}
            _warn_of([path for path in cohort.folder.glob("cells-*.arrow") if path.name not in used])
    return {name for names in scored.values() for name in names}


def _forget_in_run(run: Path, patient: Patient) -> set[str]:
    """Its tables lose the patient's rows. Returns their samples that it had scored or shown."""
    checkpoints = Checkpoints(run)
    if (run / SUMMARY_FILE).exists() or _mentions(checkpoints.folder, patient):
        checkpoints.delete()
    return _remove_rows([run / name for name in (SAMPLES_FILE, PREDICTIONS_FILE, KEPT_FILE, ATTENDED_FILE)], patient)


def _forget_in_explanation(folder: Explanation, patient: Patient) -> set[str]:
    """All its pages go if it had the patient, also as a similar past sample. They are drawn again from the tables."""
    tables = folder.tables
    if "diagnoses" not in tables:
        return set()
    past = _entries_in(tables["similar"], "past_")
    theirs = {entry.sample_id for entry in [*_entries_in(tables["diagnoses"]), *past] if patient.owns(entry)}
    if theirs:
        folder.delete_pages()
        write_parquet(
            folder.path("similar"),
            tables["similar"].filter(pa.array([not patient.owns(entry) for entry in past], pa.bool_())),
        )
        _remove_rows([folder.path(name) for name in tables], patient, theirs)
    return theirs


def _remove_rows(paths: Sequence[Path], patient: Patient, known: Collection[str] = ()) -> set[str]:
    """Returns their samples that the tables had. `known` ids of theirs find rows that name no patient."""
    names = {*known, *(name for name, _ in patient.samples)}
    found: set[str] = set()
    for path in filter(Path.exists, paths):
        table = read_parquet(path)
        theirs = _rows_of(table, patient, names | found)
        if any(theirs):
            found.update(table["sample_id"].filter(theirs).to_pylist())
            write_parquet(path, table.filter(pc.invert(theirs)))
    return found


def _rows_of(table: Any, patient: Patient, sample_ids: set[str]) -> list[bool]:
    if "patient_id" not in table.column_names:
        return [name in sample_ids for name in table["sample_id"].to_pylist()]
    return list(map(patient.owns, _entries_in(table)))


def _mentions(checkpoints: Path, patient: Patient) -> bool:
    """Or may do so: a damaged checkpoint is of no use anyway."""
    with suppress(DamagedError):
        learned = [
            entry for path in checkpoints.glob(f"*/{snapshot.LEARNED}") for entry in snapshot.learned_in(path.parent)
        ]
        tables = map(read_parquet, checkpoints.glob(f"*/{PREDICTIONS_FILE}"))
        unfinished = (checkpoints / "partial").exists()
        return (
            unfinished or any(map(patient.owns, learned)) or any(any(_rows_of(own, patient, set())) for own in tables)
        )
    return True


def _warn_of(paths: list[Path]) -> None:
    if paths:
        log.warning("Not touched, since no record lists them, but they may hold the patient: %s", some(paths))
