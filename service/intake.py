"""Finding the samples to diagnose, in a cohort or in files, with their covariates."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from ..core.errors import HemostreamError, some
from ..data.column_names import find_column
from ..data.ingest.bags import read_bags, usable
from ..data.ingest.labels import read_columns
from ..data.ingest.settings import IngestSettings
from ..data.ingest.sources import find_samples
from ..data.samples import kept_names
from ..data.spellings import matches
from ..data.store import Cohort, is_cohort
from ..data.writer import Bag
from ..trainers.covariate_features import Columns
from ..trainers.model import Model
from .compatibility import require_compatible
from .encoding import encoder_for
from .settings import DiagnosisSettings

_BAGS_AT_ONCE = 64
_VALUES_AT_ONCE = 2**25


@dataclass(frozen=True)
class Found:
    bags: Iterator[Bag]
    """As they are read."""
    columns: Mapping[str, Columns]
    """The covariates of each sample that was found."""
    patients: Mapping[str, str] = field(default_factory=dict)
    """By sample. Only a cohort knows them."""
    notes: list[str] = field(default_factory=list)
    skipped: list[str] = field(default_factory=list)
    """It grows as the bags are read."""


def find_bags(model: Model, source: Path, settings: DiagnosisSettings, only: Collection[str] = ()) -> Found:
    """All the samples in `source`, or `only` those."""
    if len(model.retired) == len(model.classes):
        raise HemostreamError("The model has no sample of any diagnosis left. Update it first.")
    table = read_columns(settings.table, model.settings.covariates, settings.id_column) if settings.table else None
    return (
        _in_cohort(model, source, table, only) if is_cohort(source) else _in_files(model, source, table, settings, only)
    )


def _in_cohort(model: Model, source: Path, table: Mapping[str, Columns] | None, only: Collection[str]) -> Found:
    cohort = require_compatible(model, Cohort(source))
    names = _chosen(cohort.places, only)
    if table is None:
        _require_covariates(model, kept_names(cohort.samples))
        table = {sample.sample_id: sample.columns for sample in cohort.samples}
    bags = (Bag(name, cohort.cells(name), cohort.images(name)) for name in names)
    return Found(bags, _rows_for(names, table), {sample.sample_id: sample.patient_id for sample in cohort.samples})


def _chosen(present: Collection[str], only: Collection[str]) -> list[str]:
    found = matches(only, present)
    if absent := [name for name in only if name not in found]:
        raise HemostreamError(f"There is no sample {some(absent)}. There are: {some(present)}.")
    return list(dict.fromkeys(found.values()) if only else present)


def _in_files(
    model: Model, source: Path, table: Mapping[str, Columns] | None, settings: DiagnosisSettings, only: Collection[str]
) -> Found:
    found = find_samples(
        source,
        table or (),
        prefer_images="image_size" in model.encoder,
        id_column=settings.id_column,
        depth=settings.sample_depth,
        feature_file=settings.feature_file,
    )
    names, skipped = _chosen(found.files, only), list(found.skipped)
    if table is None:
        _require_covariates(model, [])
        columns: Mapping[str, Columns] = {name: {} for name in names}
    else:
        columns = _rows_for(names, table)
        without_files = sorted(table.keys() - matches(table, found.files).keys())
        skipped += [f"sample {name}: no file or folder is named after it" for name in without_files]
    wanted = IngestSettings(encoder=settings.encoder, weights=settings.weights)
    encoder, _ = encoder_for(found, wanted, model.encoder, names)
    other_way = " --sample-depth or --table changes that." if found.has_images else ""
    bags = usable(read_bags(found, names, encoder), skipped)
    return Found(bags, columns, notes=[f"A sample is {found.layout}.{other_way}"], skipped=skipped)


def _rows_for(names: Collection[str], table: Mapping[str, Columns]) -> dict[str, Columns]:
    """A sample without a row is refused, since that is more often a wrong id than a want of values."""
    rows = matches(names, table)
    if absent := [name for name in names if name not in rows]:
        raise HemostreamError(f"The table has no row for {some(absent)}. A row's values may be empty.")
    return {name: table[rows[name]] for name in names}


def _require_covariates(model: Model, kept: Collection[str]) -> None:
    if lacking := [name for name in model.settings.covariates if not find_column(name, kept)]:
        raise HemostreamError(f"The model also diagnoses by {some(lacking, 30)}. Give its covariates with --table.")


def some_at_a_time(bags: Iterable[Bag]) -> Iterator[list[Bag]]:
    group: list[Bag] = []
    for bag in bags:
        group.append(bag)
        if len(group) == _BAGS_AT_ONCE or sum(own.cells.size for own in group) >= _VALUES_AT_ONCE:
            yield group
            group = []
    if group:
        yield group
