"""Reading reports in each of their formats."""

import csv
import io
import re

import pypdfium2


def table(report, key):
    """Each row's cells, in their columns' order."""
    (found,) = (one for section in report["sections"] for one in section["tables"] if one["key"] == key)
    return [{one["key"]: row["cells"][one["key"]] for one in found["columns"]} for row in found["rows"]]


def by_name(report, key):
    return {next(iter(cells.values())): cells for cells in table(report, key)}


def figures(report):
    return {figure["key"]: figure["value"] for figure in report["figures"]}


def findings(report):
    return [finding["text"] for finding in report["findings"]]


def pdf_of(response):
    assert (response.status_code, response.mimetype) == (200, "application/pdf")
    return pypdfium2.PdfDocument(response.data)


def words_in(pdf):
    return " ".join(" ".join(page.get_textpage().get_text_bounded() for page in pdf).split())


def fonts_in(data):
    """Each of which must be embedded."""
    fonts = set(re.findall(rb"/BaseFont ?/[A-Z]{6}\+([\w-]+)", data))
    assert len(fonts) == data.count(b"/FontFile2") == data.count(b"/BaseFont") / 2
    return {font.decode() for font in fonts}


def left_to_right(pdf, characters):
    """Those of them that are on the first page, in the order in which they are seen."""
    page = pdf[0].get_textpage()
    found = [(page.get_charbox(n)[0], page.get_text_range(n, 1)) for n in range(page.count_chars())]
    return "".join(one for _, one in sorted(found) if one in set(characters))


def rows_in(response):
    assert (response.status_code, response.mimetype) == (200, "text/csv")
    return list(csv.reader(io.StringIO(response.data.decode("utf-8-sig"))))
