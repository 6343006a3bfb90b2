"""How a cohort differs from what a model has learned."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

from ..core.errors import refuse
from ..data.samples import Sample
from ..data.spellings import id_key, label_key, spellings
from ..data.store import Cohort
from ..trainers.model import ERASED, Learned, Model, entry_of


@dataclass
class News:
    unseen: list[Sample] = field(default_factory=list)
    """To learn, with diagnoses in the model's spelling. Some replace what it has learned."""
    serials: dict[str, int] = field(default_factory=dict)
    """Of the samples that it has learned, by their id in the cohort."""
    withdrawn: list[str] = field(default_factory=list)
    relinked: dict[int, Learned] = field(default_factory=dict)
    """By serial, samples that are the same but have another patient or id now."""
    other_cells: list[str] = field(default_factory=list)
    """Samples with the patient and diagnosis that were learned, but with cells that no correction accounts for."""
    excluded: list[str] = field(default_factory=list)


def find_news(model: Model, cohort: Cohort, is_excluded: Callable[[Sample], bool]) -> News:
    news = News(serials=_serials(model, cohort))
    withdrawn = set(cohort.history.withdrawn)
    spelling = spellings((own.label for own in cohort.samples if own.label), set(model.classes), label_key)
    strangers = []
    for stored in sorted(cohort.samples, key=lambda sample: sample.sample_id):
        name, sample = stored.sample_id, replace(stored, label=stored.label and spelling[stored.label])
        if name not in news.serials:
            if sample.label and is_excluded(sample):
                news.excluded.append(name)
            elif sample.label:
                news.unseen.append(sample)
            continue
        old, new = model.learned[news.serials[name]], entry_of(sample, cohort)
        rescanned = old.digest != new.digest and _was_replaced(old, cohort)
        if not rescanned and _is_a_stranger(old, new, sample):
            strangers.append(f"sample {name} of patient {new.patient_id}: the model has learned another with this id")
        elif name in withdrawn:
            news.withdrawn.append(name)
        elif sample.label and (rescanned or new.label != old.label):
            news.unseen.append(sample)
        elif old.digest not in ("", new.digest):
            news.other_cells.append(name)
        elif new.patient_id not in (old.patient_id, name) or old.sample_id != name:
            news.relinked[news.serials[name]] = replace(new, label=old.label)
    refuse(f"{cohort.folder} uses ids that the model knows for other samples. Give them ids of their own:", strangers)
    return news


def _serials(model: Model, cohort: Cohort) -> dict[str, int]:
    """A sample is known by its id, or else by its cells."""
    entries = {serial: entry for serial, entry in enumerate(model.learned) if entry != ERASED}
    by_id = {entry.sample_id: serial for serial, entry in entries.items()}
    by_cells = {entry.digest: serial for serial, entry in entries.items() if entry.sample_id not in cohort.places}
    found = {name: by_id.get(name, by_cells.get(place.digest)) for name, place in cohort.places.items()}
    return {name: serial for name, serial in found.items() if serial is not None}


def _was_replaced(old: Learned, cohort: Cohort) -> bool:
    earlier = cohort.history.replaced.get(old.sample_id, ())
    return old.digest in earlier or (bool(earlier) and not old.digest)


def _is_a_stranger(old: Learned, new: Learned, sample: Sample) -> bool:
    """The same images give other cells when another machine encodes them, so other cells alone prove nothing."""
    if old.digest == new.digest:
        return False
    both_name_a_patient = old.patient_id != old.sample_id and new.patient_id != new.sample_id
    other_patient = both_name_a_patient and id_key(old.patient_id) != id_key(new.patient_id)
    return other_patient or bool(old.digest and sample.label and new.label != old.label)
