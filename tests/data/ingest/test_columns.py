"""The other columns of the label table."""

import pytest
from helpers import write_csv, write_features

from hemostream.api import ingest
from hemostream.core.errors import HemostreamError
from hemostream.data.ingest.labels import read_labels
from hemostream.data.ingest.settings import IngestSettings
from hemostream.data.samples import kept_names


def values(tmp_path, texts):
    rows = [("id", "label", "wbc"), *((at, "A", text) for at, text in enumerate(texts))]
    samples = read_labels(write_csv(tmp_path / "labels.csv", rows), IngestSettings(columns=["wbc"])).rows
    return [sample.columns["wbc"] for sample in samples.values()]


@pytest.mark.parametrize(
    "texts",
    [
        ["7.4", "1234.5", "0.1", "1200", "", "high"],
        ["7,4", "1234,5", "0,1", "1200", "NA", "high"],
        ["7,4", "1.234,5", "<0,1", "1.200", "-", "high"],
        ["7.4", "1,234.5", "< 0.1", "1,200", "#N/A", "high"],
        ["7.4", "1'234.5", "≤0.1", "1 200", "#DIV/0!", "high"],
        ["740%", "123450 %", "10%", "120000%", "?", "high"],
        ["7,4 g/l", "1234,5 G/L", "0,1", "1200 g/l", "k.A.", "high"],
    ],
)
def test_numbers_read_the_same_in_any_locale(tmp_path, texts):
    assert values(tmp_path, texts) == ["7.4", "1234.5", "0.1", "1200", None, "high"]


def test_codes_and_dates_stay_as_typed(tmp_path):
    texts = ["31.01.2025", "C92.4", "1.2.3", "2025-01-31", "1.5", "2 left", "2 right"]
    assert values(tmp_path, texts) == texts


@pytest.mark.parametrize(
    ("texts", "message"),
    [
        (["1,234", "17"], r"row 2 \(1,234\).*thousands"),
        (["2%", "5"], "percentage in row 2"),
        (["151.000", "900"], "thousands"),
        (["1,5", "2.5"], "mixes.*row 3.*row 2"),
    ],
)
def test_a_doubtful_number_is_refused(tmp_path, texts, message):
    with pytest.raises(HemostreamError, match=message):
        values(tmp_path, texts)


@pytest.fixture
def run(tmp_path):
    write_features(tmp_path / "features", "abc")

    def run(rows, **settings):
        table = write_csv(tmp_path / "labels.csv", rows)
        return ingest(tmp_path / "features", table, tmp_path / "cohort", IngestSettings(**settings))

    return run


def test_only_the_named_columns_are_stored(run):
    rows = [
        ("id", "label", "Name", " Age ", "Neut%", "Neut#"),
        ("a", "X", "Secret", 61, 55, 4.1),
        ("b", "Y", "Secret", "", 60, 5),
    ]
    cohort = run(rows, columns=["age", "neut#"]).cohort
    assert [sample.columns for sample in cohort.samples] == [{"age": "61", "neut#": "4.1"}, {"age": None, "neut#": "5"}]
    assert not any(b"Secret" in path.read_bytes() for path in cohort.folder.iterdir())


def test_an_append_adds_columns_goes_on_reading_them_and_erases_nothing(run):
    first = run([("id", "label", "age"), ("a", "X", 61), ("b", "Y", 40)]).cohort
    assert kept_names(first.samples) == []
    with pytest.raises(HemostreamError, match="--append"):
        run([("id", "label", "age"), ("a", "X", 61), ("b", "Y", 40)], columns=["age"])
    added = run([("id", "label", "age"), ("a", "X", 61), ("b", "Y", 40)], columns=["age"], append=True)
    assert added.changes == ["age: given for 2 more samples"]
    assert added.cohort.fingerprint != first.fingerprint
    later = run([("id", "label", "AGE"), ("a", "X", ""), ("b", "Y", 41), ("c", "X", 7)], append=True)
    assert later.changes == ["b: age 40 -> 41"]
    assert [sample.columns for sample in later.cohort.samples] == [{"age": "61"}, {"age": "41"}, {"age": "7"}]
    without = run([("id", "label"), ("c", "X")], append=True)
    assert without.cohort.samples == later.cohort.samples
    assert without.skipped == ["column age: the cohort keeps it, and the table lacks it"]


@pytest.mark.parametrize(
    ("name", "message"), [("weight", "no column weight.*id, label, age"), ("Label", "give them away")]
)
def test_a_column_that_cannot_be_kept_is_refused(run, name, message):
    with pytest.raises(HemostreamError, match=message):
        run([("id", "label", "age"), ("a", "X", 61)], columns=[name])
