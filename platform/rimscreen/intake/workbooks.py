"""An XLSX workbook's cells as it shows them.

It is streamed here because openpyxl and calamine fill in every empty cell up to the farthest one, so that a
file of a few kilobytes can take gigabytes.
"""

import io
import posixpath
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from functools import lru_cache, partial
from xml.parsers import expat

from openpyxl.styles.numbers import BUILTIN_FORMATS, is_date_format
from openpyxl.utils import column_index_from_string
from openpyxl.utils.datetime import MAC_EPOCH, WINDOWS_EPOCH, from_excel

from rimscreen.core.problems import Problem
from rimscreen.intake import limits
from rimscreen.intake.archives import Archive
from rimscreen.intake.cells import DateCell, Sheet
from rimscreen.intake.number_formats import shown_number, shown_text

DAMAGED = "The file is not a workbook that can be read. Save it as XLSX or CSV."
MAX_UNPACKED_BYTES = 200_000_000
MAX_TAGS = 8_000_000
MAX_ENTRIES = 1_000_000  # shared texts and styles, which are all kept
MAX_SHEETS = 100
LAST_ROW = 1 << 20
CHUNK = 1 << 16
MOST_NAMES, DEEPEST = 1000, 50  # of XML; expat keeps each name, and each open tag
# The built-in formats that Excel shows as dates in Chinese, Japanese, Korean and Thai.
LOCAL_DATES = dict.fromkeys([*range(27, 37), *range(50, 59), *range(71, 82)], "yyyy-mm-dd")

Element = tuple[str, str, dict[str, str], str]  # its parent's name, its own, its attributes and its text

_is_date = lru_cache(256)(is_date_format)


def worksheets(data: bytes) -> Iterator[Sheet]:
    with _faults_named():
        book = _Workbook(data)
    return map(book.rows, book.sheets)


@contextmanager
def _faults_named() -> Iterator[None]:
    try:
        yield
    except (Problem, MemoryError):
        raise
    except Exception as error:  # a damaged workbook fails in many ways
        raise Problem(DAMAGED) from error


class _Workbook:
    def __init__(self, data: bytes) -> None:
        self.archive = Archive(io.BytesIO(data), MOST_NAMES * 10)
        self.parts = {part.filename.replace("\\", "/").lower(): part for part in self.archive.members}
        self._check_size()
        self.entries = self.characters = 0
        (main,) = (path for kind, path in self._links("").values() if kind == "officeDocument")
        links = self._links(main)
        self.sheets: list[str] = []
        self.epoch: datetime = WINDOWS_EPOCH
        for _, name, attributes, _ in self._elements(main, "sheet", "workbookPr"):
            if attributes.get("date1904") in ("1", "true"):
                self.epoch = MAC_EPOCH
            elif name == "sheet":
                (link,) = (value for key, value in attributes.items() if key.endswith(":id"))
                self.sheets += [path for kind, path in [links[link]] if kind == "worksheet"]
            if len(self.sheets) > MAX_SHEETS or len(set(self.sheets)) < len(self.sheets):
                raise Problem(f"The workbook has more than the limit of {MAX_SHEETS} sheets.")
        paths = dict(links.values())
        self.texts = list(self._texts(paths["sharedStrings"])) if "sharedStrings" in paths else []
        self.formats = dict(enumerate(self._formats(paths["styles"]))) if "styles" in paths else {}

    def rows(self, path: str) -> Sheet:
        number, column, text = 0, 0, ""
        cells: list[str] = []
        with _faults_named():
            for parent, name, attributes, content in self._elements(path, "v", "t", "c", "row"):
                if name == "c":
                    letters = attributes.get("r", "").rstrip("0123456789")
                    column = column_index_from_string(letters) if letters else column + 1
                    if text and len(cells) < column <= limits.MAX_COLUMNS:
                        cells += [""] * (column - 1 - len(cells))
                        cells.append(self._counted(self._shown(text, attributes)))
                    text = ""
                elif name == "row":
                    number = int(attributes.get("r", number + 1))
                    if not 0 < number <= LAST_ROW:
                        raise Problem(f"The sheet has a row past a spreadsheet's limit of {LAST_ROW:,}.")
                    if cells:
                        yield number, cells
                    cells, column = [], 0
                elif parent != "rPh":  # how a Japanese name is pronounced
                    text = (text + content)[: limits.MAX_NAME_LENGTH + 1]

    def _shown(self, text: str, attributes: dict[str, str]) -> str:
        kind, number_format = attributes.get("t", "n"), self.formats.get(int(attributes.get("s", 0)), "")
        if kind == "d":
            return DateCell(text[:10])
        if kind == "b":
            return "TRUE" if text == "1" else "FALSE"
        if kind != "n":
            return shown_text(self.texts[int(text)] if kind == "s" else _unescaped(text), number_format)
        if _is_date(number_format) and 0 <= float(text) < 2_958_465:  # the year 10000
            return DateCell(from_excel(float(text), self.epoch).isoformat()[:10])
        return shown_number(float(text), number_format)

    def _texts(self, path: str) -> Iterator[str]:
        text = ""
        for parent, name, _, content in self._elements(path, "t", "si"):
            if name == "si":
                yield self._kept(_unescaped(text))
                text = ""
            elif parent != "rPh":
                text = (text + content)[: limits.MAX_NAME_LENGTH + 1]

    def _formats(self, path: str) -> Iterator[str]:
        known: dict[int, str] = BUILTIN_FORMATS | LOCAL_DATES
        for parent, _, attributes, _ in self._elements(path, "numFmt", "xf"):
            number = int(attributes.get("numFmtId", 0))
            if parent == "numFmts":
                known[number] = self._kept(attributes["formatCode"][:255])
            elif parent == "cellXfs":
                yield self._kept(known.get(number, ""))

    def _links(self, path: str) -> dict[str, tuple[str, str]]:
        """The kind and path of each part that this one names."""
        folder, name = posixpath.split(path)
        links = {}
        for *_, link, _ in self._elements(posixpath.join(folder, "_rels", f"{name}.rels"), "Relationship"):
            target = posixpath.normpath(posixpath.join(folder, link["Target"])).lstrip("/").lower()
            links[self._kept(link["Id"])] = self._kept(link["Type"].rpartition("/")[2]), self._kept(target)
        return links

    def _kept(self, text: str) -> str:
        self.entries += 1
        _check_entries(self.entries)
        return self._counted(text)

    def _counted(self, text: str) -> str:
        self.characters += len(text)
        limits.check_characters(self.characters)
        return text

    def _check_size(self) -> None:
        """Before it is parsed, which is slow."""
        if sum(part.file_size for part in self.parts.values()) > MAX_UNPACKED_BYTES:
            raise Problem(f"The workbook unpacks to more than the limit of {MAX_UNPACKED_BYTES // 10**6} MB.")
        counts: Counter[bytes] = Counter()
        for path in (path for path in self.parts if path.endswith((".xml", ".rels"))):
            for chunk in self._chunks(path):
                counts.update({mark: chunk.count(mark) for mark in (b"<", b"</row>", b"<si>")})
        _check_entries(counts[b"<si>"])
        limits.check_rows(counts[b"</row>"] - MAX_SHEETS)  # less the headers
        if counts[b"<"] > MAX_TAGS:
            raise Problem(
                f"The sheet has more than the limit of {MAX_TAGS:,} XML tags. Save it as CSV, or remove "
                "the columns that are not needed."
            )

    def _chunks(self, path: str) -> Iterator[bytes]:
        with self.archive.open(self.parts[path]) as part:
            yield from iter(partial(part.read, CHUNK), b"")

    def _elements(self, path: str, *wanted: str) -> Iterator[Element]:
        """Each as it closes."""
        opened: list[tuple[str, dict[str, str]]] = [("", {})]
        closed: list[Element] = []
        pieces: list[str] = []
        quiet = 0  # chunks since a tag last opened

        def start(name: str, attributes: dict[str, str]) -> None:
            nonlocal quiet
            opened.append((name.rpartition(":")[2], attributes))
            pieces.clear()
            quiet = 0

        def end(_: str) -> None:
            name, attributes = opened.pop()
            if name in wanted:
                closed.append((opened[-1][0], name, attributes, "".join(pieces)))

        def refuse(*_: object) -> None:
            raise Problem(DAMAGED)

        names: dict[str, str] = {}
        parser = expat.ParserCreate(intern=names)
        parser.buffer_text = True
        parser.StartElementHandler, parser.EndElementHandler = start, end
        parser.CharacterDataHandler, parser.StartDoctypeDeclHandler = pieces.append, refuse
        for chunk in self._chunks(path):
            quiet += 1
            parser.Parse(chunk)
            if quiet > 8 or len(names) > MOST_NAMES or len(opened) > DEEPEST:
                refuse()
            yield from closed
            closed.clear()
        parser.Parse(b"", True)
        yield from closed


def _check_entries(count: int) -> None:
    if count > MAX_ENTRIES:
        raise Problem(f"The sheet has more than the limit of {MAX_ENTRIES:,} different texts and styles.")


def _unescaped(text: str) -> str:
    return re.sub(r"_x(00[0-9A-F]{2})_", lambda code: chr(int(code[1], 16)), text) if "_x" in text else text
