import subprocess
import sys
from datetime import date, time

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rimscreen.core.problems import Problem
from rimscreen.intake.manifests import read_manifest
from rimscreen.intake.number_formats import shown_number
from tests.service.spreadsheets import PAST_THE_LIMITS, numbered, raw_workbook, workbook


def only_row(data):
    (row,) = read_manifest(data, None).rows
    return row


@pytest.mark.parametrize(
    ("value", "form", "shown"),
    [
        (123, '"A"0000', "A0123"),
        (123, r"\B0000", "B0123"),
        (123456, '"A"0000', "A123456"),
        (123456789, "000 000 0000", "012 345 6789"),
        (123456789, r"000\-000\-0000", "012-345-6789"),
        (123, '0000"/24"', "0123/24"),
        (12.1, "0.00", "12.10"),
        (12.1, "General", "12.1"),
        (12.15, "0.0", "12.15"),
        (1234567, "#,##0", "1,234,567"),
        (123, '"P-"General', "P-123"),
        (123, "[Blue]00000_);(0)", "00123"),
        (123, "[$-409]0000", "0123"),
        (5551234, "[<=9999999]###-####;(###) ###-####", "555-1234"),
        (2025551234, "[<=9999999]###-####;(###) ###-####", "(202) 555-1234"),
        (123456789012, "0.00E+00", "123456789012"),
        (123, "@", "123"),
        ("0123", '"A"@', "A0123"),
        ("0123", "0.00", "0123"),
    ],
)
def test_an_id_is_read_as_its_cell_shows_it_and_never_rounded(value, form, shown):
    row = only_row(workbook([["file", "patient_id"], ["a.jpg", value]], [form]))
    assert (row.patient_identifier, row.fault) == (shown, None)


@pytest.mark.parametrize(
    ("value", "form"), [(date(2024, 3, 12), "d-mmm"), (time(12, 10), "h:mm"), (12345678901234567, "0")]
)
def test_an_id_that_the_spreadsheet_has_changed_is_refused_with_the_cause(value, form):
    row = only_row(workbook([["file", "patient_id"], ["a.jpg", value]], [form]))
    assert "a spreadsheet has turned the patient id into" in row.fault


def test_notes_beside_and_above_the_table_are_passed_over():
    rows = [
        [None, "March"],
        [None, "file", "patient_id"],
        ["!", "a.jpg", "7", None, "Ring\nher"],
        [*[None] * 5, "Hi"],
    ]
    assert only_row(workbook(rows)).patient_identifier == "7"


def test_shared_texts_in_runs_and_without_their_pronunciation():
    texts = "<si><r><t>山</t></r><r><t>田.jpg</t></r><rPh><t>ヤマダ</t></rPh></si>"
    row = only_row(raw_workbook('<row><c t="s"><v>2</v></c><c t="str"><f>A1</f><v>07</v></c></row>', texts))
    assert (row.file, row.patient_identifier, row.number) == ("山田.jpg", "07", 2)


def test_cells_far_to_the_right_or_far_down_cost_nothing():
    far = numbered(20_000, '<c r="XFD1" s="0"/>') + '<row r="1048576"><c r="XFD1"><v>1</v></c></row>'
    assert len(read_manifest(raw_workbook(far), None).rows) == 20_000


@pytest.mark.parametrize(
    "parts",
    [
        {"rows": numbered(1), "start": '<!DOCTYPE w [<!ENTITY a "aaaa">]>'},
        {"rows": "<a>" * 100_000 + "</a>" * 100_000},
        {"rows": f'<row a="{"a" * 10**6}"/>'},
        {"rows": '<row><c t="s"><v>9</v></c></row>'},
        {"rows": "<row><c><v>nan</v></c><c><v>one</v></c></row>"},
    ],
    ids=["entities", "nested", "a long attribute", "no such text", "no number"],
)
def test_xml_that_no_spreadsheet_writes_is_refused(parts):
    with pytest.raises(Problem, match="not a workbook that can be read"):
        read_manifest(raw_workbook(**parts), None)


@settings(derandomize=True, max_examples=300)
@given(st.integers(1, 10**14), st.text('0#?.,;"\\_*@-A []<=9', max_size=12))
def test_no_format_loses_a_digit(value, form):
    shown = iter(shown_number(value, form))
    assert all(digit in shown for digit in str(value))


# Once everything is imported, the process may grow by 300 MB.
UNDER_A_CAP = """
import resource, sys
from pathlib import Path
from rimscreen.core.problems import Problem
from rimscreen.intake import manifests, workbooks

size = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (size + 300 * 10**6,) * 2)
try:
    manifests.read_manifest(sys.stdin.buffer.read(), None)
except Problem as problem:
    print(problem)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="The cap is set from /proc")
@pytest.mark.parametrize("name", PAST_THE_LIMITS)
def test_one_past_a_limit_is_refused_by_that_limit_under_a_memory_cap(name):
    done = subprocess.run(
        [sys.executable, "-c", UNDER_A_CAP], input=PAST_THE_LIMITS[name](), capture_output=True, check=True
    )
    assert b"limit of" in done.stdout
