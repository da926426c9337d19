import csv
import io
from datetime import date, datetime

import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rimscreen.core.problems import Problem
from rimscreen.intake.dates import BadDate, read_date
from rimscreen.intake.manifests import read_manifest
from rimscreen.intake.patterns import Named, Pattern

CLEAN = "file,patient_id,eye,date\na.jpg,007,R,2024-03-01\nфото 2.jpg,0042,L,2024-03-25\n"
RIGHT = [("a.jpg", "007", "R", date(2024, 3, 1), None), ("фото 2.jpg", "0042", "L", date(2024, 3, 25), None)]


def read(data, order=None):
    rows = read_manifest(data.encode() if isinstance(data, str) else data, order).rows
    return [(row.file, row.patient_identifier, row.eye, row.visit_date, row.fault) for row in rows]


def workbook(rows, id_formats=()):
    book = openpyxl.Workbook()
    book.active.append(["Read me first"])
    sheet = book.create_sheet()
    for row in rows:
        sheet.append(row)
    for cell, form in zip(sheet["B"][-len(id_formats) :], id_formats, strict=False):
        cell.number_format = form
    file = io.BytesIO()
    book.save(file)
    return file.getvalue()


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN,
        CLEAN.replace(",", ";"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", " , "),
        "sep=;\n" + CLEAN.replace(",", ";"),
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("\n", ",,\n,,,\n\n"),
        "Screening, March\n\n" + CLEAN,
        CLEAN.replace("file,patient_id,eye,date", "File Name,PATIENT ID,Eye (R/L),Visit date"),
        CLEAN.replace(",R,", ",od,").replace(",L,", ",Left,"),
        CLEAN.replace("007", '"=""007"""').replace("0042", "'0042"),
        CLEAN.replace("2024-03-01", "1 Mar 2024").replace("2024-03-25", "25/03/2024"),
        CLEAN.replace("2024-03-01", "20240301").replace("2024-03-25", "3/25/2024 9:30 AM"),
        CLEAN.replace("2024-03-01", '"March 1st, 2024"').replace("2024-03-25", "2024-03-25T23:00:00"),
        CLEAN + CLEAN,
    ],
)
def test_each_way_of_saving_it_gives_the_same_rows(saved):
    assert read(saved) == RIGHT


def test_a_workbook_keeps_leading_zeros_as_text_or_as_a_format():
    rows = [
        ["March"],
        [],
        ["File", "Patient_ID", "Eye", "Date"],
        ["a.jpg", "007", "right", datetime(2024, 3, 1, 9)],  # noqa: DTZ001
        ["фото 2.jpg", 42, "OS", date(2024, 3, 25)],
    ]
    assert read(workbook(rows, ["@", "0000"])) == RIGHT


def test_a_date_that_reads_two_ways_follows_the_order_and_is_refused_without_one():
    saved = "file,patient_id,date\na.jpg,1,01/02/2024\n"
    assert read(saved, "day_first")[0][3] == date(2024, 2, 1)
    assert read(saved, "month_first")[0][3] == date(2024, 1, 2)
    with pytest.raises(Problem, match=r"Row 2 .* 01/02/2024 could be day first or month first"):
        read(saved)
    with pytest.raises(Problem, match=r"Row 3 .* 03/25/2024, but the programme's date order is day first"):
        read(saved + "b.jpg,2,03/25/2024\n", "day_first")


@pytest.mark.parametrize(
    ("saved", "cause"),
    [
        (CLEAN.encode("utf-16"), "not UTF-8"),
        (CLEAN.encode("cp1251"), "not UTF-8"),
        (b"\xd0\xcf\x11\xe0 and so on", "XLS"),
        (b"PK\x03\x04 cut short", "not a workbook"),
        (CLEAN.replace("patient_id", "who"), "no header row"),
        (CLEAN.splitlines()[0], "no rows"),
        (CLEAN.replace("eye", "filename"), "two columns"),
        (CLEAN.replace("a.jpg", "a,b.jpg"), "Row 2 .* more cells"),
        (CLEAN.replace("a.jpg", '"a.jpg'), "quotation mark"),
        ("file,patient_id\n" + "a,1\n" * 150_001, "limit of 150,000"),
    ],
    ids=lambda value: value if len(value) < 20 else "",
)
def test_one_that_cannot_be_read_names_the_cause(saved, cause):
    with pytest.raises(Problem, match=cause):
        read(saved)


@pytest.mark.parametrize(
    ("cell", "typed", "cause"),
    [
        (",R,", ",both,", "neither right"),
        ("007", "1.23457E+11", "spreadsheet"),
        ("2024-03-01", "45352", "not a date"),
        ("2024-03-01", "01/03/24", "four-digit year"),
        ("2024-03-01", "2024-02-30", "not a date"),
        ("2024-03-01", "2924-03-01", "future"),
    ],
)
def test_a_fault_in_one_row_is_that_rows_alone(cell, typed, cause):
    first, second = read(CLEAN.replace(cell, typed), "day_first")
    assert (cause in first[4], "Row 2" in first[4], second) == (True, True, RIGHT[1])


@given(
    st.lists(
        st.tuples(*[st.from_regex(r"\w[\w ,;|\"]{0,8}[_0-9]", fullmatch=True)] * 2), min_size=1, unique=True
    ),
    st.sampled_from(",;\t"),
)
def test_any_names_and_ids_come_back_as_written(rows, separator):
    file = io.StringIO()
    csv.writer(file, delimiter=separator).writerows([("file", "patient_id"), *rows])
    assert [row[:2] for row in read(file.getvalue())] == rows


@given(st.dates(date(1900, 1, 1), date(2025, 1, 1)), st.sampled_from(["%d/%m/%Y", "%m-%d-%Y", "%d-%b-%Y"]))
def test_a_date_is_read_right_or_not_at_all(day, form):
    assert read_date(day.strftime(form), "month_first" if form[1] == "m" else "day_first") == day
    try:
        assert read_date(day.strftime(form), None) == day
    except BadDate:
        assert day.day <= 12


@pytest.mark.parametrize(
    ("pattern", "name", "named"),
    [
        ("{patient}_{eye}", "day/007_left.JPG", Named("007", "L")),
        ("{patient}_{eye}.jpg", "AB_12_R.jpg", Named("AB_12", "R")),
        ("{patient}{eye}", "RET002OD.jpg", Named("RET002", "R")),
        ("{patient}/{date}/*", "x.zip/007\\20240301\\IMG_1.jpg", Named("007", None, date(2024, 3, 1))),
        ("{patient}_{eye}", "007.jpg", None),
        ("{patient}", "IMG_0001.jpg", None),
        ("{patient}_*", "IMG_0001.jpg", None),
    ],
)
def test_a_pattern_reads_a_name_but_never_a_cameras_own(pattern, name, named):
    assert Pattern(pattern).read(name, None) == named


@pytest.mark.parametrize("pattern", ["{eye}", "{id}_{patient}", "{patient}_{patient}", "{patient}*"])
def test_a_pattern_that_cannot_work_is_refused(pattern):
    with pytest.raises(Problem, match="The pattern"):
        Pattern(pattern)
