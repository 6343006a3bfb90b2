import datetime as dt

import polars as pl
import pytest
import xlsxwriter

from hemostream.api import HemostreamError, IngestSettings
from hemostream.data.ingest.labels import read_labels
from hemostream.data.samples import Sample

CLEAN = (
    "patient_id,diagnosis,received\n00417,Leukämie,2025-01-31\n1E5,AML,2025-02-03\nNA,AML,2025-03-04\nx,,2025-03-05\n"
)
EXPECTED = [
    Sample("00417", "00417", "Leukämie", received=dt.date(2025, 1, 31)),
    Sample("1E5", "1E5", "AML", received=dt.date(2025, 2, 3)),
    Sample("NA", "NA", "AML", received=dt.date(2025, 3, 4)),
    Sample("x", "x", None, received=dt.date(2025, 3, 5)),
]


def dated(pattern):
    text = CLEAN
    for sample in EXPECTED:
        text = text.replace(str(sample.received), sample.received.strftime(pattern))
    return text


def read(tmp_path, content, **settings):
    (tmp_path / "labels.csv").write_bytes(content.encode() if isinstance(content, str) else content)
    return list(read_labels(tmp_path / "labels.csv", IngestSettings(**settings)).rows.values())


SAVED = {
    "clean": CLEAN,
    "semicolons": CLEAN.replace(",", ";"),
    "tabs in UTF-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "Windows": CLEAN.replace("\n", "\r\n").encode("cp1252"),
    "title": "Smears, first quarter\n\n" + CLEAN,
    "empty rows": CLEAN.replace("\n", "\n,,\n\n"),
    "spaces": CLEAN.replace(",", " , "),
    "other names": CLEAN.replace("patient_id,diagnosis", "Patient ID,Label"),
    "mixed case": CLEAN.replace("NA,AML", "NA,aml"),
    "repeated row": CLEAN + "1E5,AML,2025-02-03\n",
    "missing as NA": CLEAN.replace("x,,", "x,NA,"),
    **{
        pattern: dated(pattern)
        for pattern in ("%d.%m.%Y", "%m/%d/%y", "%d/%m/%Y 08:30", "%Y-%m-%dT10:00:00", "%d-%b-%Y")
    },
}


@pytest.mark.parametrize("form", SAVED)
def test_a_table_reads_the_same_however_it_was_saved(tmp_path, form):
    assert read(tmp_path, SAVED[form]) == EXPECTED


def test_excel_and_parquet(tmp_path):
    rows = [(sample.sample_id, sample.label, sample.received) for sample in EXPECTED]
    header = ["patient_id", "bag_label", "received"]
    with xlsxwriter.Workbook(tmp_path / "a.xlsx", {"default_date_format": "dd/mm/yyyy"}) as book:
        book.add_worksheet().write(0, 0, "Notes")
        sheet = book.add_worksheet()
        for number, row in enumerate([["A title"], [], header, *rows]):
            sheet.write_row(number, 0, row)
    pl.DataFrame(rows, header, orient="row").write_parquet(tmp_path / "a.parquet")
    assert read_labels(tmp_path / "a.xlsx", IngestSettings()).rows == dict(enumerate(EXPECTED, start=4))
    assert read_labels(tmp_path / "a.parquet", IngestSettings()).rows == dict(enumerate(EXPECTED, start=2))


def test_slides_of_one_case_share_a_patient(tmp_path):
    assert read(tmp_path, "case_id,slide_id,label\nc,s,A\n") == [Sample("s", "c", "A")]


def test_options_name_columns_and_settle_the_date_order(tmp_path):
    samples = read(
        tmp_path, "Nr,Befund,received\n1,A,03/04/2025\n", id_column="Nr", label_column="Befund", date_order="day-first"
    )
    assert samples == [Sample("1", "1", "A", received=dt.date(2025, 4, 3))]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("id,label,received\n1,A,03/04/2025\n", r"row 2 \(03/04/2025\).*--date-order"),
        ("id,label,received\n1,A,13/04/2025\n2,A,04/13/2025\n", "row 2.*row 3"),
        ("id,label\n1,A\n2,A\n1,B\n", "rows 2 and 4: 1 has label A and B"),
        ("id,label,received,diagnosed\n1,A,2025-02-02,2025-02-01\n", "row 2.*before it was received"),
        ("id,label,split,task\n1,A,holdout,1\n,A,test,1\n3,A,test,one\n", "(?s)row 2.*row 3.*row 4"),
        ("id,label,received\n1,A,2025-02-30\n", "row 2.*not a date"),
        ("id,label\n1,AML, M3\n", "row 2.*more values"),
        ("id;finding\n1;A\n", "id, finding.*--label-column"),
        ("id,label,label\n1,A,B\n", "more than one column"),
        ("id,label\n", "no rows"),
        ("", "no id column"),
    ],
)
def test_doubt_and_mistakes_get_a_message_with_the_cause(tmp_path, content, message):
    with pytest.raises(HemostreamError, match=message):
        read(tmp_path, content)


@pytest.mark.parametrize("label", ["≤5%", "β", "t(8;21)→", "Ph⁺", "µ"])
def test_a_symbol_in_utf_8_is_not_taken_for_windows_text(tmp_path, label):
    assert read(tmp_path, f"id,label\n1,7.4%\n2,{label}\n3,1 200\n")[1].label == label
