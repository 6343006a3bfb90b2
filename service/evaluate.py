"""Scoring a saved model on a cohort's patients, apart from those whom it or its encoder has seen."""

import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from ..core.errors import HemostreamError
from ..core.files import amend
from ..core.progress import Progress
from ..core.s3 import fetch
from ..core.settings import given
from ..data.column_names import require_covariates
from ..data.samples import Sample, kept_names
from ..data.spellings import id_key, label_key, spellings
from ..data.store import Cohort
from ..ensemble.manifest import ENSEMBLE, classifier_in, subjects_seen
from ..sim.conditions import meeting
from ..sim.folder import CONFIG_FILE, claim_run
from ..sim.records import StepRecord
from ..sim.replay import Replay, diagnosed
from ..sim.run import write_tables
from ..sim.settings import SimulationSettings, report_part
from ..trainers.model import ERASED, Model
from ..trainers.model_folder import ModelFolder
from ..trainers.settings import ModelSettings
from .compatibility import require_compatible
from .settings import EvaluateSettings

_SAMPLES_AT_ONCE = 64


def evaluate_model(
    folder: ModelFolder, cohort: Cohort, out: Path, settings: EvaluateSettings, progress: Progress
) -> None:
    """Write a run folder of one step."""
    model = folder.load()
    require_compatible(model, cohort)
    for names in (model.settings.covariates, settings.by):
        require_covariates(names, kept_names(cohort.samples))
    samples, notes = _unseen(folder, model, cohort, settings)
    spelling = spellings((str(sample.label) for sample in samples), set(model.classes), label_key)
    samples = [replace(sample, label=spelling[str(sample.label)], split="test") for sample in samples]
    own = SimulationSettings(**given(model.settings, ModelSettings), **report_part(settings), test_on=settings.test_on)
    version = next(version for version in folder.versions if version.number == folder.current)
    claim_run(out, cohort, own, {"version": version.number, "saved": version.saved, "samples": len(samples)})
    amend(out / CONFIG_FILE, {"notes": notes})
    replay, started = Replay(model), time.perf_counter()
    for start in range(0, len(samples), _SAMPLES_AT_ONCE):
        part = samples[start : start + _SAMPLES_AT_ONCE]
        replay.parts.append(diagnosed(model, part, cohort, 1, "holdout", None, {}))
        progress(start + len(part), len(samples))
    seconds = time.perf_counter() - started
    replay.steps.append(StepRecord(1, None, len(samples), 0, len(model.classes), model.memory_bytes, 0, seconds))
    write_tables(replay, samples, cohort, out)


def _unseen(
    folder: ModelFolder, model: Model, cohort: Cohort, settings: EvaluateSettings
) -> tuple[list[Sample], list[str]]:
    """The samples to score, and a sentence on each kind that is left out. One sample seen rules out its patient."""
    learned = [entry for entry in model.learned if entry != ERASED]
    digests = {entry.digest for entry in learned}
    names = {id_key(name) for entry in learned for name in (entry.sample_id, entry.patient_id)}
    by_id = not settings.distinct_ids

    def is_learned(sample: Sample) -> bool:
        has_a_known_id = not names.isdisjoint(map(id_key, (sample.sample_id, sample.patient_id)))
        return cohort.places[sample.sample_id].digest in digests or (by_id and has_a_known_id)

    def is_forgotten(sample: Sample) -> bool:
        nameless = sample if by_id else Sample("", "")
        return folder.forgotten.bars(nameless, cohort.places[sample.sample_id].digest)

    reasons: dict[str, Callable[[Sample], bool]] = {
        "the model has learned": is_learned,
        "the model has forgotten, but its weights may know": is_forgotten,
    }
    notes = []
    if model.encoder["name"] == ENSEMBLE and by_id:
        classifier = classifier_in(fetch(settings.weights or model.encoder["weights"]))
        if not classifier:
            raise HemostreamError("The ensemble that is the model's encoder has moved. Give its folder with --weights.")
        if seen := subjects_seen(classifier):
            reasons["the encoder has seen"] = lambda own: any(map(seen.has_patient, (own.patient_id, own.sample_id)))
        else:
            notes.append(
                "The encoder's images named no subjects, so it may have seen these patients: scores may be too high."
            )
    met = meeting(settings.test_on, cohort.samples) if settings.test_on else [True] * len(cohort.samples)
    samples = [sample for sample, meets in zip(cohort.samples, met, strict=True) if meets and sample.label]
    for reason, applies in reasons.items():
        patients = {own.patient_id for own in cohort.samples if applies(own)} & {own.patient_id for own in samples}
        samples = [sample for sample in samples if sample.patient_id not in patients]
        if patients:
            notes.append(f"Left out: {len(patients):,} {'patients' if len(patients) > 1 else 'patient'} whom {reason}.")
    if not samples:
        hint = " If the ids are another laboratory's, give --distinct-ids." if notes and by_id else ""
        raise HemostreamError(" ".join(["There is no diagnosed sample to score.", *notes]) + hint)
    return samples, notes
