import csv
import io
from contextlib import suppress
from datetime import date, datetime

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rimscreen.core.database import now
from rimscreen.core.problems import Problem
from rimscreen.intake.cells import NoList
from rimscreen.intake.columns import WhichColumns
from rimscreen.intake.dates import BadDate, read_date
from rimscreen.intake.manifests import read_manifest
from rimscreen.intake.parcels import ParcelFile, unwrap, wrap
from rimscreen.intake.patterns import Named, Pattern
from tests.service.spreadsheets import workbook

CLEAN = "file,patient_id,eye,date\na.jpg,007,R,2024-03-01\nфото 2.jpg,0042,L,2024-03-25\n"
RIGHT = [("a.jpg", "007", "R", date(2024, 3, 1), None), ("фото 2.jpg", "0042", "L", date(2024, 3, 25), None)]


def read(data, order=None):
    rows = read_manifest(data.encode() if isinstance(data, str) else data, order).rows
    return [(row.file, row.patient_identifier, row.eye, row.visit_date, row.fault) for row in rows]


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
        CLEAN.replace("2024-03-01", "45352").replace("2024-03-25", "45376.75").replace("007", "007\0"),
        CLEAN.replace(",", "\t").encode("utf-16"),
        CLEAN.encode("cp1251"),
        CLEAN.replace("2024-03-01", "01-Mar-24").replace("2024-03-25", '"Monday, March 25, 2024"'),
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
        (bytes(range(256)) * 4, "neither text"),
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
        ("2024-03-01", "40324", "not a date"),
        ("007", "12-Mar", "into a date"),
        ("007", "7" * 4000, "limit of 128"),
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


@pytest.mark.parametrize(
    ("name", "encoding"),
    [
        ("Inés García", "cp1252"),
        ("Søren O’Brien", "cp1252"),
        ("João Gonçalves", "cp1252"),
        ("François Lefèvre", "cp1252"),
        ("Päivi Mäkelä", "cp1252"),
        ("Åsa Öberg", "cp1252"),
        ("Łukasz Wałęsa", "cp1250"),
        ("Jiří Dvořák", "cp1250"),
        ("Kovács Győző", "cp1250"),
        ("Šimić", "cp1250"),
        ("Ким", "cp1251"),
        ("Петрова", "cp1251"),
        ("Ayşe Yılmaz", "cp1254"),
        ("Иванов Пётр", "cp1251"),
        ("Γιώργος", "cp1253"),
        ("محمد علي", "cp1256"),
        ("王小东", "gbk"),
        ("Zoë", "utf-8"),
    ],
)
@pytest.mark.parametrize("others", [0, 10])
def test_a_name_as_each_countrys_excel_saves_it(name, encoding, others):
    saved = f"file,patient_id,eye,date,name\r\nclean.jpg,007,L,2024-11-30,{name}\r\n"
    saved += "b.jpg,8,R,2024-11-30,John Smith\r\n" * others
    assert read_manifest(saved.encode(encoding), None).rows[0].patient_name == name


@pytest.mark.parametrize(
    ("name", "encoding"),
    [("Hélène", "cp1252"), ("Niccolò Rossi", "cp1252"), ("Ştefan Ţurcanu", "cp1250"), ("Doğan", "cp1254")],
)
def test_a_name_that_reads_two_ways_is_not_guessed(name, encoding):
    with pytest.raises(Problem, match=r"Row 3 .* CSV UTF-8"):
        read_manifest(f"file,patient_id,name\na.jpg,1,Ann\nb.jpg,2,{name}\n".encode(encoding), None)
    assert read_manifest(f"file,patient_id,street\nb.jpg,2,{name}\n".encode(encoding), None).rows


def test_utf_8_whose_first_accent_comes_late():
    saved = "file,patient_id,name\n" + "a.jpg,1,Ann\n" * 100_000 + "b.jpg,2,Zoë\n"
    assert read_manifest(saved.encode(), None).rows[-1].patient_name == "Zoë"


@pytest.mark.parametrize(
    ("text", "order", "birth", "meant"),
    [
        ("30-Nov-24", None, False, date(2024, 11, 30)),
        ("30 Sept 98", None, False, date(1998, 9, 30)),
        ("01/03/24", "day_first", False, date(2024, 3, 1)),
        ("1/3/24", "month_first", False, date(2024, 1, 3)),
        ("11/30/24", None, False, date(2024, 11, 30)),
        ("30-Nov-48", None, True, date(1948, 11, 30)),
        ("30-Nov-01", None, True, date(2001, 11, 30)),
        ("24/03/21", None, False, "could start with its year"),
        ("01/03/24", None, False, "day first or month first"),
        (f"01-Jan-{(now().year + 2) % 100}", None, False, "future"),
        (f"01-Jan-{(now().year - 1) % 100}", None, True, "either century"),
    ],
)
def test_a_short_year_is_never_in_the_future_and_never_guessed(text, order, birth, meant):
    if isinstance(meant, date):
        assert read_date(text, order, birth) == meant
    else:
        with pytest.raises(BadDate, match=meant):
            read_date(text, order, birth)


@pytest.mark.parametrize("as_workbook", [False, True])
def test_unknown_headings_are_asked_about_and_the_answer_is_followed(as_workbook):
    rows = [
        ["March"],
        ["Bild", "Nr.", "Auge", "Date (birth)", "Date (visit)"],
        ["a.jpg", "007", "R", "", "2024-03-01"],
    ]
    saved = workbook(rows) if as_workbook else "\n".join(map(";".join, rows)).encode()
    with pytest.raises(WhichColumns) as asked:
        read_manifest(saved, None)
    assert (asked.value.header.headings, asked.value.examples) == (rows[1], rows[2:])
    answer = {"bild": "file", "nr.": "patient_id", "auge": "eye", "date (visit)": "date"}
    (row,) = read_manifest(saved, None, [{"other": "patient_id"}, answer]).rows
    assert (row.file, row.patient_identifier, row.eye, row.visit_date, row.fault) == RIGHT[0]


def test_someone_who_can_answer_is_asked_about_a_column_that_may_be_the_date():
    saved = CLEAN.replace("date", "Datum").encode()
    assert read_manifest(saved, None).unused_columns == ["Datum"]
    with pytest.raises(WhichColumns):
        read_manifest(saved, None, ask="if_unsure")
    assert len(read_manifest(saved, None, [{"datum": None}], ask="if_unsure").rows) == 2


@pytest.mark.parametrize(
    "saved", ["item,cost\nlens,30\n", "Just a note.", "file,status,eye,eye_source\na.jpg,scored,R,name\n"]
)
def test_a_spreadsheet_of_anything_else_is_no_list(saved):
    with pytest.raises(NoList):
        read_manifest(saved.encode(), None, certain=False)


def damaged(whole):
    change = st.tuples(st.integers(0, len(whole)), st.integers(0, 3), st.binary(max_size=4))
    return change.map(lambda at: whole[: at[0]] + at[2] + whole[at[0] + at[1] :])


@settings(derandomize=True, max_examples=300, deadline=None)
@given(damaged(CLEAN.encode()) | damaged(workbook([["file", "patient_id"], ["a.jpg", 7]])) | st.binary())
def test_a_damaged_manifest_is_read_or_refused_and_nothing_else(saved):
    try:
        assert read_manifest(saved, "day_first").rows
    except Problem as problem:
        assert str(problem).endswith((".", "?"))


@settings(derandomize=True, max_examples=300, deadline=None)
@given(
    damaged(wrap([(ParcelFile(file="a.jpg", size=3, key="0"), b"abc"), (ParcelFile(file="b", size=0), b"")]))
)
def test_a_damaged_parcel_is_unwrapped_whole_or_refused(parcel):
    with suppress(Problem):
        files = unwrap(parcel)
        assert b"".join(data for _, data in files) == parcel.partition(b"\n")[2]


PIECES = st.sampled_from(
    ["{patient}", "{eye}", "{date}", "{Patient}", "*", "/", "_", ".", "(", "\\", "{", "ſ"]
)
NAMES = st.sampled_from(["007", "R", "left", "20240301", "99-99-9999", "/", "_", ".", "(", ".jpg", "٣"])


@settings(derandomize=True, max_examples=400, deadline=None)
@given(st.lists(PIECES, max_size=6).map("".join), st.lists(NAMES, max_size=8).map("".join))
def test_any_pattern_reads_part_of_the_name_or_is_refused(pattern, name):
    with suppress(Problem):
        named = Pattern(pattern).read(name, None)
        assert named is None or named.patient_identifier in name
