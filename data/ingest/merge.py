"""Writing a label table's samples into a new or an existing cohort."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from itertools import chain
from pathlib import Path
from typing import Any

from ...core.errors import DamagedError, HemostreamError, refuse, some
from ...core.files import read_versioned, require_empty
from ...core.progress import Progress
from ..limits import MOST_CLASSES
from ..samples import Sample
from ..spellings import new_classes
from ..store import FORMAT_VERSION, MANIFEST, SAMPLES, Cohort, History, Place, digest, is_cohort
from ..stratification import TEST_SHARE, with_splits
from ..timeline import require_plausible_dates
from ..writer import Bag, commit, pending_shards, remove_samples, write_manifest, write_shards
from .bags import Encoder, Reading, read_bags, usable
from .inputs import Inputs
from .journal import journalled
from .rescans import if_unchanged, stamped
from .revisions import take_over
from .settings import IngestSettings


@dataclass(frozen=True)
class Ingested:
    cohort: Cohort
    added: int
    changes: list[str]
    """What the table changed about samples that the cohort already had."""
    skipped: list[str]
    """Every file or row that was left out, with the reason."""
    notes: list[str]
    """What was decided for the user: the columns, the layout and the split."""
    new_classes: list[str] = field(default_factory=list)
    """A line for each diagnosis that the cohort did not have."""
    contact_sheet: Path | None = None
    """A picture of some cells as the encoder saw them, if images were added."""


def existing_cohort(out: Path) -> Cohort | None:
    """The finished cohort in `out`, if any. A folder with anything but a cohort is refused."""
    if not (out / MANIFEST).exists():
        require_empty(out)
        return None
    read_versioned(out / MANIFEST, "cohort", FORMAT_VERSION)
    if is_cohort(out):
        return Cohort(out, whole=False)
    if {path.name for path in out.glob("cells-*.arrow")} - set(pending_shards(out)):
        raise DamagedError(f"{out} holds cells, but its {SAMPLES} is missing. Restore that, or choose another --out.")
    return None


class Merge:
    """One ingest. Making it finds the mistakes that need no cells, and `write` does the rest."""

    def __init__(self, existing: Cohort | None, inputs: Inputs, settings: IngestSettings) -> None:
        self._existing, self._inputs, self._settings = existing, inputs, settings
        self._stored = {sample.sample_id: sample for sample in existing.samples} if existing else {}
        self._history = existing.history if existing else History()
        self._places = dict(existing.places) if existing else {}
        self._samples = dict(self._stored)
        self._skipped = list(inputs.skipped)
        self._changes = take_over(self._samples, inputs.labels, correct=settings.correct)
        listed = {row.sample_id: row for row in inputs.labels.rows.values() if row.sample_id in inputs.source.files}
        self._arriving = sorted(listed.keys() - self._stored.keys())
        self._samples |= {name: listed[name] for name in self._arriving}
        self._rescanned = self._find_rescans(sorted(listed.keys() & self._stored.keys()))
        self._check()

    def _find_rescans(self, names: list[str]) -> list[str]:
        fresh = {name: if_unchanged(self._places[name], name, self._inputs.source) for name in names}
        self._places |= {name: place for name, place in fresh.items() if place}
        return [name for name, place in fresh.items() if not place]

    def _check(self) -> None:
        samples = list(self._samples.values())
        if (classes := len({sample.label for sample in samples} - {None})) > MOST_CLASSES:
            raise HemostreamError(
                f"There are {classes:,} diagnoses, and the limit is {MOST_CLASSES:,}. Is the column right?"
            )
        require_plausible_dates(samples, {row.sample_id: number for number, row in self._inputs.labels.rows.items()})
        with_splits(samples, self._settings.seed, first_ingest=False)

    def repeated(self, existing: Cohort, encoder: Encoder | None) -> Ingested:
        """An ingest into a finished cohort without `append` is harmless if it is the same one, and refused if not."""
        listed = {row.sample_id for row in self._inputs.labels.rows.values()}
        changes = [*self._changes, *(f"{name} is not in the table" for name in self._stored.keys() - listed)]
        changes += [f"{name} has other cells" for name in self._rescanned]
        stored = {place.digest for place in existing.places.values()}
        for bag in usable(read_bags(self._inputs.source, self._arriving, encoder), self._skipped):
            if digest(bag.cells) not in stored:
                changes.append(f"{bag.sample_id} has new cells")
                break
        if changes:
            raise HemostreamError(
                f"{existing.folder} holds a cohort with other content ({some(changes, 3)}). "
                "Pass --append to add samples and diagnoses to it, or choose another --out."
            )
        return Ingested(existing, 0, [], self._skipped, self._inputs.notes)

    def write(
        self, out: Path, read: Callable[[list[str]], Iterator[Reading]], record: Mapping[str, Any], progress: Progress
    ) -> Ingested:
        if not self._settings.correct:
            cause = "its files are not those that it was stored from, and --correct would store them"
            self._skipped += [f"sample {name}: {cause}" for name in self._rescanned]
        written = self._write_cells(out, read, record, progress)
        replaced = {name: self._places[name].digest for name in written if name in self._stored}
        self._changes += [f"{name}: its cells were stored again" for name in replaced]
        self._places |= written
        if not self._places:
            refuse("No sample could be ingested:", self._skipped)
        copies = _drop_copies(self._places, self._samples)
        kept = [sample for sample in self._samples.values() if sample.sample_id in self._places]
        placed = with_splits(kept, self._settings.seed, first_ingest=not self._existing)
        commit(out, placed, self._places, history := self._next_history(replaced))
        if copies or replaced:
            remove_samples(Cohort(out, whole=False), (), history)
        known = {sample.label for sample in self._stored.values() if sample.label}
        return Ingested(
            Cohort(out, whole=False),
            len(self._places.keys() - self._stored.keys()),
            self._changes,
            self._skipped + copies,
            self._inputs.notes + self._about_the_split(kept),
            new_classes((sample.label for sample in kept if sample.label), known),
        )

    def _write_cells(
        self, out: Path, read: Callable[[list[str]], Iterator[Reading]], record: Mapping[str, Any], progress: Progress
    ) -> dict[str, Place]:
        source = self._inputs.source
        names = [*self._arriving, *(self._rescanned if self._settings.correct else ())]
        files = {name: source.files[name] for name in names}
        readings = journalled(out, files, record["hash"], read) if source.has_images else read(names)
        bags = self._not_forgotten(usable(readings, self._skipped))
        first = next(bags, None)
        if self._existing:
            shape = self._existing.cell_shape
        elif first:
            shape = first.cells.shape[1:]
        else:
            return {}
        if not self._existing:
            write_manifest(out, shape, record)
        places = write_shards(out, _checked(chain([first], bags), shape, names, progress)) if first else {}
        write_manifest(out, shape, record)  # An existing cohort's changes only once its new cells have proved to fit.
        return {name: stamped(place, name, source) for name, place in places.items()}

    def _not_forgotten(self, bags: Iterable[Bag]) -> Iterator[Bag]:
        """A forgotten patient's cells may come back under another id."""
        forgotten = self._history.forgotten
        for bag in bags:
            if forgotten.entries and forgotten.bars(self._samples[bag.sample_id], digest(bag.cells)):
                self._skipped.append(f"sample {bag.sample_id}: its patient has been forgotten")
            else:
                yield bag

    def _next_history(self, replaced: Mapping[str, str]) -> History:
        had_a_label = {*self._history.withdrawn, *(name for name, sample in self._stored.items() if sample.label)}
        earlier = self._history.replaced
        return replace(
            self._history,
            reading=self._inputs.labels.reading,
            withdrawn=sorted(name for name in had_a_label if not self._samples[name].label),
            replaced={**earlier, **{name: [*earlier.get(name, ()), old] for name, old in replaced.items()}},
        )

    def _about_the_split(self, samples: list[Sample]) -> list[str]:
        placed = {sample.patient_id for sample in samples if sample.split}
        if drawn := {sample.patient_id for sample in samples} - placed:
            return [
                f"The split of {len(drawn):,} new patients was drawn at random, with {TEST_SHARE:.0%} for test. "
                "--split-column or --split gives your own, and --correct changes a stored one."
            ]
        return ["No split was drawn: each patient's is given, or was stored before."]


def _checked(bags: Iterable[Bag], shape: tuple[int, ...], order: list[str], progress: Progress) -> Iterator[Bag]:
    """Pass bags on. Which of two widths is the right one is not ours to guess, so a mix is refused."""
    position = {name: index for index, name in enumerate(order, start=1)}
    odd = []
    for bag in bags:
        if bag.cells.shape[1:] != shape:
            odd.append(f"sample {bag.sample_id}: {bag.cells.shape[1:]}")
        elif not odd:
            yield bag
        progress(position[bag.sample_id], len(order))
    refuse(f"The cohort's first cells have shape {shape}, but these differ:", odd)


def _drop_copies(places: dict[str, Place], samples: Mapping[str, Sample]) -> list[str]:
    """The same cells under two patients could land on both sides of a split, so only the first stays."""
    by_digest = defaultdict(list)
    for name, place in places.items():
        by_digest[place.digest].append(name)
    copies = [(copy, first) for first, *others in by_digest.values() for copy in others]
    refuse(
        "Some samples have identical cells and different diagnoses:",
        [
            f"{first} ({samples[first].label}) and {copy} ({samples[copy].label})"
            for copy, first in copies
            if samples[copy].label != samples[first].label
        ],
    )
    for copy, _ in copies:
        del places[copy]
    return [f"sample {copy}: its cells are identical to those of {first}" for copy, first in copies]
