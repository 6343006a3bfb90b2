"""Splits, patients and diagnoses are read as the user meant them, and can be put right afterwards."""

import datetime as dt

import numpy as np
import polars as pl
import pytest
import xlsxwriter
from helpers import write_features

from hemostream import api
from hemostream.api import HemostreamError
from hemostream.data.ingest.labels import read_labels


def facts(result, name):
    return {sample.sample_id: getattr(sample, name) for sample in result.cohort.samples}


def said(result):
    return "\n".join(result.notes)


@pytest.mark.parametrize(
    ("column", "first", "second", "settings"),
    [
        ("fold_0", "train", "test", {}),
        ("Cohort", "Discovery", "Validation", {}),
        ("Site", "North", "South", {"split_map": {"north": "train", "South": "test"}}),
    ],
)
def test_a_column_of_splits_is_used_whatever_its_name(ingest, column, first, second, settings):
    result = ingest(f"id,label,{column}", f"a,X,{first}", f"b,X,{second}", f"c,Y,{first}", **settings)
    assert facts(result, "split") == {"a": "train", "b": "test", "c": "train"}
    assert f"{column} as split" in said(result)
    assert "No split was drawn" in said(result)
    later = ingest(f"id,label,{column}", f"d,Y,{second}", f"e,Y,{first}", append=True)
    assert facts(later, "split") == facts(result, "split") | {"d": "test", "e": "train"}


def test_a_later_table_of_only_the_validation_cohort_is_still_the_test(ingest):
    ingest("id,label,Cohort", "a,X,Discovery", "b,X,Validation")
    assert facts(ingest("id,label,Cohort", "c,Y,Validation", append=True), "split")["c"] == "test"


def test_a_slip_in_a_column_of_splits_is_refused(ingest):
    with pytest.raises(HemostreamError, match="row 4: the split is 'tset'"):
        ingest("id,label,fold_0", "a,X,train", "b,X,test", "c,X,tset")


def test_several_columns_of_splits_are_a_question(ingest):
    lines = "id,label,fold_0,fold_1", "a,X,train,test", "b,X,test,train"
    with pytest.raises(HemostreamError, match=r"fold_0, fold_1 .* Choose one with --split-column"):
        ingest(*lines)
    assert facts(ingest(*lines, split_column="fold_1"), "split") == {"a": "test", "b": "train"}


def test_an_ingest_says_what_it_did_not_use_and_that_it_drew_the_split(ingest):
    result = ingest("slide,Patient No.,dx,fold,ward", "a,1,X,0,u", "b,1,X,0,v", "c,2,Y,1,u", append=True)
    assert facts(result, "patient_id") == {"a": "1", "b": "1", "c": "2"}
    for words in ("no cohort", "Patient No. as patient", "not used: fold, ward", "fold may be the split", "was drawn"):
        assert words in said(result)


def test_a_table_for_each_split(ingest):
    ingest("id,label", "a,X", "b,Y", split="train")
    result = ingest("id,label", "c,X", split="test", append=True)
    assert facts(result, "split") == {"a": "train", "b": "train", "c": "test"}


@pytest.mark.parametrize(("stored", "later"), [("00417", "417"), ("417", "417.0"), ("ab12", "AB12")])
@pytest.mark.parametrize("exact", [False, True])
def test_a_patient_in_another_spelling_stays_in_their_split(ingest, stored, later, exact):
    ingest("id,patient,label,split", f"a,{stored},X,test", "b,other,Y,train", exact_ids=exact)
    result = ingest("id,patient,label", f"c,{later},X", append=True)
    assert facts(result, "patient_id")["c"] == (later if exact else stored)
    assert exact or facts(result, "split")["c"] == "test"


def test_a_split_a_patient_and_a_diagnosis_are_corrected_only_on_request_and_in_place(ingest):
    first = ingest("id,patient,label,split", "a,P,X,train", "b,P,X,train", "c,Q,Y,train")
    lines = "id,patient,label,split", "a,P,X,test", "c,R,,train"
    with pytest.raises(HemostreamError, match="Pass --correct"):
        ingest(*lines, append=True)
    result = ingest(*lines, correct=True)
    assert facts(result, "split") == {"a": "test", "b": "test", "c": "train"}
    assert (facts(result, "patient_id")["c"], facts(result, "label")["c"]) == ("R", None)
    assert result.cohort.places == first.cohort.places


@pytest.mark.parametrize("gap", ["[Not Available]", "Unknown", "n.a.", "-1", "pending", "#N/A", "--", "later"])
def test_a_missing_value_is_no_diagnosis(ingest, gap):
    result = ingest("id,label", "a,0", "b,1", f"c,{gap}", missing=["Later"])
    assert facts(result, "label") == {"a": "0", "b": "1", "c": None}
    assert f"not yet diagnosed: {gap}" in said(result)


def test_spellings_are_one_class_and_a_new_class_is_announced_and_can_be_merged(ingest):
    ingest("id,label", "a,B-ALL", "b,AML", "c,Ph+", "d,Ph-")
    result = ingest("id,label", "e,b all", "f,ALM", append=True)
    assert facts(result, "label") == {"a": "B-ALL", "b": "AML", "c": "Ph+", "d": "Ph-", "e": "B-ALL", "f": "ALM"}
    assert result.new_classes == ["ALM, in 1 of the samples, and spelled much like AML"]
    assert facts(ingest("id,label", "a,B-ALL", append=True, label_map={"ALM": "AML"}), "label")["f"] == "AML"
    assert facts(ingest("id,label", "g,ALM", append=True), "label")["g"] == "AML"


@pytest.mark.parametrize("day", ["2252-03-01", "9999-12-31", "1900-01-01", "2005-03-01"])
def test_a_date_that_must_be_a_slip_is_refused(ingest, day):
    with pytest.raises(HemostreamError, match=f"row 4 c, {day}"):
        ingest("id,label,received", "a,X,2025-03-01", "b,Y,2025-03-02", f"c,Y,{day}")


def test_a_rescan_is_named_and_stored_only_on_request(ingest, tmp_path):
    lines = "id,label", "a,X", "b,Y"
    before = np.array(ingest(*lines).cohort.cells("a"))
    again = write_features(tmp_path / "features", ["a"], seed=7)["a"]
    result = ingest(*lines, append=True)
    assert result.skipped == [
        "sample a: its files are not those that it was stored from, and --correct would store them"
    ]
    np.testing.assert_array_equal(result.cohort.cells("a"), before)
    np.testing.assert_array_equal(ingest(*lines, correct=True).cohort.cells("a"), again)


def test_a_hidden_sheet_is_passed_over_and_merged_cells_show_their_value(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "t.xlsx") as book:
        old, new = book.add_worksheet("old"), book.add_worksheet("new")
        for sheet, label in ((old, "stale"), (new, "APL")):
            sheet.write_row(0, 0, ["id", "patient", "label", "received"])
            sheet.write_column(1, 0, [417.0, 418.0])
            sheet.merge_range(1, 1, 2, 1, "P1")
            sheet.merge_range(1, 2, 2, 2, label)
            sheet.write_column(1, 3, [dt.date(2025, 3, 4)] * 2, book.add_format({"num_format": "dd/mm/yy"}))
        new.activate()
        old.hide()
    rows = read_labels(tmp_path / "t.xlsx", api.IngestSettings()).rows.values()
    found = [(row.sample_id, row.patient_id, row.label, row.received) for row in rows]
    assert found == [(name, "P1", "APL", dt.date(2025, 3, 4)) for name in ("417", "418")]
    assert read_labels(tmp_path / "t.xlsx", api.IngestSettings(sheet="old")).rows[2].label == "stale"


def test_an_id_stored_as_a_float_has_no_point(tmp_path):
    pl.DataFrame({"id": [417.0, 418.0], "label": [1.0, None]}).write_parquet(tmp_path / "t.parquet")
    rows = read_labels(tmp_path / "t.parquet", api.IngestSettings()).rows.values()
    assert [(row.sample_id, row.label) for row in rows] == [("417", "1"), ("418", None)]
