"""Joining a label table to its samples' files, into a new or an existing cohort."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path
from typing import Any

from ...core.errors import HemostreamError, refuse, some
from ...core.files import read_versioned, require_empty
from ...core.progress import Progress
from ..limits import MOST_CLASSES
from ..samples import Sample, kept_names
from ..store import FORMAT_VERSION, MANIFEST, Cohort, Place, is_cohort
from ..stratification import with_splits
from ..writer import Bag, commit, digest, write_manifest, write_shards
from .bags import Encoder, Reading, read_bags, usable
from .journal import journalled
from .labels import by_slide, read_labels
from .settings import IngestSettings
from .sources import Source, find_samples


@dataclass(frozen=True)
class Ingested:
    cohort: Cohort
    added: int
    changes: list[str]
    """What the table changed about samples that the cohort already had."""
    skipped: list[str]
    """Every file or row that was left out, with the reason."""
    contact_sheet: Path | None = None
    """A picture of some cells as the encoder saw them, if images were added."""


def existing_cohort(out: Path) -> Cohort | None:
    """The finished cohort in `out`, if any. A folder with anything but a cohort is refused."""
    if (out / MANIFEST).exists():
        read_versioned(out / MANIFEST, "cohort", FORMAT_VERSION)
    else:
        require_empty(out)
    return Cohort(out, whole=False) if is_cohort(out) else None


def read_inputs(
    source: Path, labels: Path, settings: IngestSettings, existing: Cohort | None
) -> tuple[dict[int, Sample], Source]:
    """The table's samples by row number, and the files that there are."""
    known = {sample.label for sample in existing.samples if sample.label} if existing else set()
    kept = kept_names(existing.samples) if existing else []
    rows = read_labels(labels, settings, known, kept)
    read = kept_names(rows.values())
    notes = [f"column {name}: the cohort keeps it, and the table lacks it" for name in kept if name not in read]
    if settings.slides:
        rows, unmatched = by_slide(rows, settings.slides)
        notes += unmatched
    found = find_samples(source, {row.sample_id for row in rows.values()}, id_column=settings.id_column)
    return rows, replace(found, notes=[*found.notes, *notes])


def ingest(
    out: Path,
    existing: Cohort | None,
    rows: Mapping[int, Sample],
    source: Source,
    read: Callable[[list[str]], Iterator[Reading]],
    record: Mapping[str, Any],
    seed: int,
    progress: Progress,
) -> Ingested:
    """Write the samples of `rows` that `existing` lacks, and take over the table's news about those it has."""
    samples = {sample.sample_id: sample for sample in existing.samples} if existing else {}
    places = dict(existing.places) if existing else {}
    skipped = _unmatched(rows, source, samples)
    changes = _take_over(samples, rows.values())
    arriving = source.files.keys() - samples.keys()
    samples |= {row.sample_id: row for row in rows.values() if row.sample_id in arriving}
    if (classes := len({sample.label for sample in samples.values()} - {None})) > MOST_CLASSES:
        raise HemostreamError(
            f"There are {classes:,} diagnoses, and the limit is {MOST_CLASSES:,}. Is the column right?"
        )
    with_splits(list(samples.values()), seed, first_ingest=False)  # Fails now rather than after hours of encoding.

    new = {name: paths for name, paths in source.files.items() if name in samples and name not in places}
    bags = usable(journalled(out, new, record["hash"], read) if source.has_images else read(list(new)), skipped)
    first = next(bags, None)
    if existing:
        write_manifest(out, existing.cell_shape, existing.encoder)  # It may be of an earlier format.
    if first:
        shape = existing.cell_shape if existing else first.cells.shape[1:]
        if not existing:
            write_manifest(out, shape, record)
        places |= write_shards(out, _checked(chain([first], bags), shape, list(new), progress))
    if not places:
        refuse("No sample could be ingested:", skipped)
    skipped += _drop_copies(places, samples)
    kept = [sample for sample in samples.values() if sample.sample_id in places]
    commit(out, with_splits(kept, seed, first_ingest=not existing), places)
    return Ingested(Cohort(out, whole=False), len(places.keys() & new), changes, skipped)


def repeated(existing: Cohort, rows: Mapping[int, Sample], source: Source, encoder: Encoder | None) -> Ingested:
    """An ingest into a finished cohort without `append` is harmless if it is the same one, and refused if not."""
    samples = {sample.sample_id: sample for sample in existing.samples}
    skipped = _unmatched(rows, source, samples)
    listed = {row.sample_id for row in rows.values()}
    changes = _take_over(samples, rows.values())
    changes += [f"{name} is not in the table" for name in samples.keys() - listed]
    # Encoding every image again would take as long as the ingest did, so only feature files are compared.
    names = [name for name in source.files if name in listed and not (encoder and name in samples)]
    stored = {place.digest for place in existing.places.values()}
    for bag in usable(read_bags(source, names, encoder), skipped):
        if digest(bag.cells) not in stored:
            changes.append(f"{bag.sample_id} has {'other' if bag.sample_id in samples else 'new'} cells")
    if changes:
        raise HemostreamError(
            f"{existing.folder} holds a cohort with other content ({some(changes, 3)}). "
            "Pass --append to add samples and diagnoses to it, or choose another --out."
        )
    return Ingested(existing, 0, [], skipped)


def _unmatched(rows: Mapping[int, Sample], source: Source, stored: Mapping[str, Sample]) -> list[str]:
    listed = {sample.sample_id for sample in rows.values()}
    no_row = [name for name in source.files if name not in listed and name not in stored]
    no_files = {
        n: s.sample_id for n, s in rows.items() if s.sample_id not in source.files and s.sample_id not in stored
    }
    padded = {name.lstrip("0"): name for name in chain(no_row, stored.keys() - listed) if name.startswith("0")}
    refuse(
        "Some ids seem to have lost their leading zeros, as spreadsheets do. Save that column as text:",
        [
            f"row {n}: {name}, for {padded[name.lstrip('0')]}"
            for n, name in no_files.items()
            if name.lstrip("0") in padded
        ],
    )
    return [
        *source.notes,
        *(f"row {number}: no files for sample {name}" for number, name in no_files.items()),
        *(f"sample {name} ({source.files[name][0]}): no row in the table" for name in no_row),
    ]


def _take_over(samples: dict[str, Sample], rows: Iterable[Sample]) -> list[str]:
    """Revise the stored `samples` by their rows, and say what changed. Gaps that are filled are only counted."""
    changes = []
    filled: Counter[str] = Counter()
    for row in rows:
        if row.sample_id not in samples:
            continue
        columns = dict(samples[row.sample_id].columns)
        for name, value in row.columns.items():
            old = columns.get(name)
            columns[name] = value or old
            if value and not old:
                filled[name] += 1
            elif value and value != old:
                changes.append(f"{row.sample_id}: {name} {old} -> {value}")
        changes += _revise(samples, row)
        samples[row.sample_id] = replace(samples[row.sample_id], columns=columns)
    return [f"{name}: given for {count} more samples" for name, count in filled.items()] + changes


def _revise(samples: dict[str, Sample], row: Sample) -> list[str]:
    """An empty value in the table erases nothing, and a stored split never moves."""
    old = samples[row.sample_id]
    if row.split and row.split != old.split:
        raise HemostreamError(f"Sample {row.sample_id} is stored as {old.split}, and cannot move to {row.split}.")
    given = vars(row) | {"patient_id": None if row.patient_id == row.sample_id else row.patient_id, "columns": None}
    news: dict[str, Any] = {key: value for key, value in given.items() if value is not None and value != vars(old)[key]}
    revised = samples[row.sample_id] = replace(old, **news)
    if revised.received and revised.diagnosed and revised.diagnosed < revised.received:
        raise HemostreamError(
            f"Sample {row.sample_id} would be diagnosed before it was received on {revised.received}."
        )
    return [f"{row.sample_id}: {key} {vars(old)[key] or 'missing'} -> {value}" for key, value in news.items()]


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
