"""Making workbooks and ZIPs, among them ones that no spreadsheet would write."""

import io
import zipfile

import openpyxl


def workbook(rows, formats=(), column="B"):
    """The formats go to the last cells of the column."""
    book = openpyxl.Workbook()
    book.active.append(["Read me first"])
    sheet = book.create_sheet()
    for row in rows:
        sheet.append(row)
    for cell, form in zip(sheet[column][-len(formats) :], formats, strict=False):
        cell.number_format = form
    file = io.BytesIO()
    book.save(file)
    return file.getvalue()


def zipped(files):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return file.getvalue()


def raw_workbook(rows, texts="", styles="", start=""):
    """From XML, below a header. Shared texts 0 and 1 are the headings."""
    kind = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"

    def links(**targets):
        each = (
            f'<Relationship Id="{name}" Type="{kind}/{name}" Target="{to}"/>' for name, to in targets.items()
        )
        return f"<Relationships>{''.join(each)}</Relationships>"

    header = '<row><c t="s"><v>0</v></c><c t="s"><v>1</v></c></row>'
    return zipped(
        {
            "_rels/.rels": links(officeDocument="xl/workbook.xml"),
            "xl/_rels/workbook.xml.rels": links(worksheet="1.xml", sharedStrings="/xl/t.xml", styles="s.xml"),
            "xl/workbook.xml": '<workbook><sheets><sheet r:id="worksheet"/></sheets></workbook>',
            "xl/1.xml": f"{start}<worksheet><sheetData>{header}{rows}</sheetData></worksheet>",
            "xl/t.xml": f"<sst><si><t>file</t></si><si><t>patient_id</t></si>{texts}</sst>",
            "xl/s.xml": f"<styleSheet><cellXfs>{styles}</cellXfs></styleSheet>",
        }
    )


def numbered(count, beside=""):
    return "".join(f"<row><c><v>{at}</v></c><c><v>{at}</v></c>{beside}</row>" for at in range(1, count + 1))


PAST_THE_LIMITS = {
    "XLSX with row two billion": lambda: raw_workbook('<row r="2000000000"><c><v>1</v></c></row>'),
    "XLSX of 200,000 rows": lambda: raw_workbook(numbered(200_000)),
    "XLSX of 11 million shared texts": lambda: raw_workbook("", texts="<si><t>a</t></si>" * 11_000_000),
    "XLSX of 5 million styles": lambda: raw_workbook("", styles="<xf/>" * 5_000_000),
    "XLSX of 20 million cells in a row": lambda: raw_workbook(f"<row>{'<c/>' * 20_000_000}</row>"),
    "XLSX that repeats a long text": lambda: raw_workbook(
        '<row><c t="s"><v>2</v></c></row>' * 100_000, texts=f"<si><t>{'é' * 4000}</t></si>"
    ),
    "CSV of 30 million commas": lambda: b"file,patient_id\n" + b"," * 30_000_000,
    "CSV of 200,000 rows": lambda: b"file,patient_id\n" + b"a,1\n" * 200_000,
}
