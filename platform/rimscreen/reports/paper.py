"""What both kinds of PDF are made with: embedded fonts, text that stays text, and drawings."""

import io
import threading
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from itertools import groupby
from pathlib import Path as FilePath
from typing import Any
from xml.sax.saxutils import escape

from reportlab import rl_config
from reportlab.lib.pagesizes import A4
from reportlab.lib.styles import ParagraphStyle
from reportlab.pdfbase import pdfmetrics
from reportlab.pdfbase.ttfonts import TTFont
from reportlab.pdfgen.canvas import Canvas
from reportlab.platypus import BaseDocTemplate, Flowable, Frame, PageTemplate, Paragraph, Table

from rimscreen.reports.document import Tone
from rimscreen.reports.shapes import BAD, INK, LINE, QUIET, SUNKEN, Dot, Drawing, Label, Path

REGULAR, BOLD = "NotoSans-Regular", "NotoSans-Bold"
FALLBACKS = ("DroidSansFallback", "DroidSansFallback-ExtensionA")
MARGIN, FOOT = 40, 54
WIDTH, HEIGHT = A4[0] - 2 * MARGIN, A4[1] - MARGIN - FOOT
TONES: dict[str, tuple[str, str]] = {
    "good": ("#17663f", "#e3f4ea"),
    "warn": ("#80500a", "#fdf1d8"),
    "bad": (BAD, "#fde9e7"),
    "neutral": (QUIET, SUNKEN),
}
CAVEAT = "Rimscreen supports graders. It does not diagnose, and it is not a certified medical device."

rl_config.useA85 = 0  # or every photograph is encoded as text, slowly
_one_at_a_time = threading.Lock()  # documents share each font's parser


@contextmanager
def printing() -> Iterator[None]:
    with _one_at_a_time:
        _font(REGULAR)
        yield


@cache
def _font(name: str) -> TTFont:
    font = TTFont(name, FilePath(__file__).parent / "fonts" / f"{name}.ttf")
    pdfmetrics.registerFont(font)
    return font


def _font_for(character: str, first: str) -> str | None:
    if unicodedata.category(character).startswith("C"):  # unseen, though a font may have it
        return None
    return next(
        (name for name in (first, *FALLBACKS) if _font(name).face.charToGlyph.get(ord(character))), None
    )


def runs(words: str, bold: bool = False) -> list[tuple[str, str]]:
    """Fonts, and the text for each. A character that no font has is written as its number."""
    first = BOLD if bold else REGULAR
    words = unicodedata.normalize("NFC", " ".join(words.split()))
    return [
        (font or first, "".join(run if font else (f"[U+{ord(one):04X}]" for one in run)))
        for font, run in groupby(words, lambda character: _font_for(character, first))
    ]


def is_printable(words: str) -> bool:
    return all(_font_for(character, REGULAR) for character in "".join(words.split()))


def width_of(words: str, size: float, bold: bool = False) -> float:
    return sum(_font(font).stringWidth(run, size) for font, run in runs(words, bold))


def text(words: str, size: float = 9, colour: str = INK, *, bold: bool = False, **style: Any) -> Paragraph:
    markup = "".join(f'<font name="{font}">{escape(run)}</font>' for font, run in runs(words, bold))
    looks: dict[str, Any] = {
        "fontName": REGULAR,
        "fontSize": size,
        "leading": 1.36 * size,
        "textColor": colour,
    }
    return Paragraph(markup, ParagraphStyle("text", **looks | style))


def grid(
    rows: Sequence[list[Any]], widths: Sequence[float], *style: tuple[Any, ...], **options: Any
) -> Table:
    """With no padding but what `style` gives."""
    bare = [(f"{side}PADDING", (0, 0), (-1, -1), 0) for side in ("LEFT", "RIGHT", "TOP", "BOTTOM")]
    # A table names its font even where it has no text, and the default one is not embedded.
    plain = [("FONTNAME", (0, 0), (-1, -1), REGULAR), ("VALIGN", (0, 0), (-1, -1), "TOP"), *bare]
    return Table(rows, widths, style=[*plain, *style], hAlign="LEFT", **options)


def padding(across: float, down: float) -> list[tuple[Any, ...]]:
    sides = {"LEFT": across, "RIGHT": across, "TOP": down, "BOTTOM": down}
    return [(f"{side}PADDING", (0, 0), (-1, -1), size) for side, size in sides.items()]


def notice(tone: Tone, *content: Flowable) -> Table:
    ink, wash = TONES[tone]
    looks = [("BACKGROUND", (0, 0), (-1, -1), wash), ("LINEBEFORE", (0, 0), (0, -1), 2.5, ink)]
    return grid([[list(content)]], [WIDTH], *looks, *padding(10, 6), spaceAfter=5)


class Picture(Flowable):
    """A drawing at a given width. `beneath` paints first, in the drawing's coordinates."""

    def __init__(
        self, drawing: Drawing, width: float, beneath: Callable[[Canvas], None] | None = None
    ) -> None:
        super().__init__()
        self.drawing, self.beneath, self.scale = drawing, beneath, width / drawing.width
        self.width, self.height = width, drawing.height * self.scale

    def draw(self) -> None:
        canvas = self.canv
        canvas.transform(self.scale, 0, 0, -self.scale, 0, self.height)
        canvas.setLineJoin(1)
        if self.beneath:
            self.beneath(canvas)
        for shape in self.drawing.shapes:
            canvas.saveState()
            if isinstance(shape, Dot):
                canvas.setFillColor(shape.fill)
                canvas.circle(shape.x, shape.y, shape.radius, stroke=0, fill=1)
            elif isinstance(shape, Label):
                canvas.transform(1, 0, 0, -1, shape.x, shape.y + 0.35 * shape.size)
                _write(canvas, shape.text, 0, 0, shape.size, shape.fill, shape.anchor)
            elif shape.points:
                _trace(canvas, shape)
            canvas.restoreState()


def _trace(canvas: Canvas, shape: Path) -> None:
    path = canvas.beginPath()
    path.moveTo(*shape.points[0])
    for point in shape.points[1:]:
        path.lineTo(*point)
    if shape.fill:
        canvas.setFillColor(shape.fill, shape.opacity)
    if shape.stroke:
        canvas.setStrokeColor(shape.stroke)
        canvas.setLineWidth(shape.width)
        canvas.setDash([4 * shape.width, 3 * shape.width] if shape.dashed else [])
    canvas.drawPath(path, stroke=bool(shape.stroke), fill=bool(shape.fill))


def _write(
    canvas: Canvas, words: str, x: float, y: float, size: float, colour: str, anchor: str = "start"
) -> None:
    line = canvas.beginText(x - width_of(words, size) * {"start": 0, "middle": 0.5, "end": 1}[anchor], y)
    line.setFillColor(colour)
    for font, run in runs(words):
        line.setFont(font, size)
        line.textOut(run)
    canvas.drawText(line)


def document(title: str, foot: str, story: list[Flowable]) -> bytes:
    """The title goes in the file's properties, so it must name no patient."""

    def add_foot(canvas: Canvas, _: object) -> None:
        canvas.saveState()
        canvas.setStrokeColor(LINE)
        canvas.setLineWidth(0.6)
        canvas.line(MARGIN, FOOT - 8, MARGIN + WIDTH, FOOT - 8)
        _write(canvas, foot, MARGIN, FOOT - 20, 7, QUIET)
        _write(canvas, CAVEAT, MARGIN, FOOT - 30, 7, QUIET)
        _write(canvas, f"Page {canvas.getPageNumber()}", MARGIN + WIDTH, FOOT - 30, 7, QUIET, "end")
        canvas.restoreState()

    file = io.BytesIO()
    page = PageTemplate(frames=[Frame(MARGIN, FOOT, WIDTH, HEIGHT, 0, 0, 0, 0)], onPage=add_foot)
    about: dict[str, Any] = {
        "title": title,
        "author": "Rimscreen",
        "creator": "Rimscreen",
        "subject": "",
        "lang": "en-GB",
    }
    BaseDocTemplate(file, pagesize=A4, pageTemplates=[page], initialFontName=REGULAR, **about).build(story)
    return file.getvalue()
