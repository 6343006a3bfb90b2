"""Patients who must not be stored or learned, kept as hashes."""

import hashlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Protocol, Self

from .spellings import id_key


class Identified(Protocol):
    @property
    def sample_id(self) -> str: ...

    @property
    def patient_id(self) -> str: ...


@dataclass(frozen=True)
class Barred:
    entries: Mapping[str, list[str]] = field(default_factory=dict)
    """By the hash of each patient's id, those of their samples' ids, and the digests of their cells."""

    @classmethod
    def stored(cls, entries: Mapping[str, list[str]] | list[str]) -> Self:
        """Format 1 has a list of hashes, of ids as they were typed."""
        return cls({own: [] for own in entries} if isinstance(entries, list) else entries)

    def plus(self, patient_id: str, samples: Iterable[tuple[str, str]] = (), known: Iterable[str] = ()) -> Self:
        """`samples` are the ids and the digests of theirs. `known` is what `marks_of` gave elsewhere."""
        marks = {mark for sample_id, digest in samples for mark in (_hashed(id_key(sample_id)), digest) if mark}
        patient = _hashed(id_key(patient_id))
        return type(self)({**self.entries, patient: sorted(marks.union(known, self.entries.get(patient, ())))})

    def minus(self, patient_id: str) -> Self:
        return type(self)({own: marks for own, marks in self.entries.items() if own not in _forms(patient_id)})

    def marks_of(self, patient_id: str) -> set[str]:
        return {mark for form in _forms(patient_id) for mark in self.entries.get(form, ())}

    def has_patient(self, patient_id: str) -> bool:
        return any(form in self.entries for form in _forms(patient_id))

    def bars(self, sample: Identified, digest: str | None = None) -> bool:
        """A sample's id counts only where its table names no patient. Another patient's sample may have the same."""
        if not self.entries:
            return False
        by_sample_id = sample.patient_id == sample.sample_id and _hashed(id_key(sample.sample_id)) in self._marks
        return self.has_patient(sample.patient_id) or by_sample_id or digest in self._marks

    @cached_property
    def _marks(self) -> set[str]:
        return {mark for marks in self.entries.values() for mark in marks}


def _forms(patient_id: str) -> tuple[str, str]:
    return _hashed(id_key(patient_id)), _hashed(patient_id)


def _hashed(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()
