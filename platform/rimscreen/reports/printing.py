"""Prints a PDF with Typst, from one of the layouts in `layouts/` and the data that it is to show.

The data goes in as JSON, and Typst prints a string as it is, so nobody's text is ever markup. Typst is given
only the fonts in `fonts/`, and no layout imports a package, which it would download.
"""

import io
import json
import re
import threading
import unicodedata
from base64 import b64encode
from dataclasses import asdict, dataclass
from functools import cache
from pathlib import Path
from typing import Any

import typst

from rimscreen.reports.shapes import ACCENT, BAD, INK, LINE, QUIET, SUNKEN, ChartText, Dot, Drawing, Polyline
from rimscreen_models.results import Point

HERE = Path(__file__).parent
COLOURS = {"ink": INK, "quiet": QUIET, "rule": LINE, "sunken": SUNKEN, "accent": ACCENT, "bad": BAD}
DIRECTING = re.compile("[\u202a-\u202e\u2066-\u2069]")
# Typst keeps this many documents in memory, photographs and all. Only printing more makes it forget them.
REMEMBERED = 10

_pdfium = threading.Lock()  # it is not safe in two threads at once


def print_pdf(layout: str, **data: Any) -> bytes:
    """The layout finds `data` under that name."""
    fonts, families = _fonts()
    inputs = {"data": data, "families": families, "colours": COLOURS}
    pdf = typst.compile(
        HERE / "layouts" / f"{layout}.typ",
        font_paths=fonts,
        sys_inputs={name: json.dumps(value) for name, value in inputs.items()},
    )
    for _ in range(REMEMBERED + 1):
        typst.compile(b"", font_paths=fonts)
    return pdf


def joined(pdfs: list[bytes]) -> bytes:
    """One after another, with the first one's title."""
    if len(pdfs) == 1:
        return pdfs[0]
    from pypdfium2 import PdfDocument  # few processes ever need it

    with _pdfium, PdfDocument(pdfs[0]) as whole:
        for pdf in pdfs[1:]:
            with PdfDocument(pdf) as part:
                whole.import_pages(part)
        whole.save(out := io.BytesIO())
    return out.getvalue()


@cache
def _fonts() -> tuple[typst.Fonts, list[str]]:
    """With their families in the order to try them, which must not be left to the file system."""
    fonts = typst.Fonts(include_system_fonts=False, include_embedded_fonts=False, font_paths=[HERE / "fonts"])
    return fonts, sorted(fonts.families(), key=lambda family: (not family.startswith("Noto"), family))


def typed(words: str) -> str:
    """What a person typed, on one line, to read in its own direction without moving what stands beside it."""
    words = DIRECTING.sub("", " ".join(words.split()))
    right_to_left = any(unicodedata.bidirectional(one) in ("R", "AL", "AN") for one in words)
    return f"\N{FIRST STRONG ISOLATE}{words}\N{POP DIRECTIONAL ISOLATE}" if right_to_left else words


@dataclass(frozen=True)
class Backdrop:
    """A photograph beneath a drawing, fitted into a box in the drawing's coordinates."""

    jpeg: bytes
    corner: Point
    size: Point


def drawn(drawing: Drawing, backdrop: Backdrop | None = None) -> dict[str, Any]:
    """For a layout's `picture`. Labels stay out of the SVG, where text cannot change fonts within a name."""
    parts = [_backdrop(backdrop)] if backdrop else []
    parts += [_shape(shape) for shape in drawing.shapes if not isinstance(shape, ChartText)]
    frame = f'viewBox="0 0 {drawing.width} {drawing.height}" stroke-linejoin="round"'
    return {
        "width": drawing.width,
        "height": drawing.height,
        "svg": f'<svg xmlns="http://www.w3.org/2000/svg" {frame}>{"".join(parts)}</svg>',
        "labels": [
            asdict(one) | {"text": typed(one.text)} for one in drawing.shapes if isinstance(one, ChartText)
        ],
    }


def _backdrop(backdrop: Backdrop) -> str:
    """Inside an SVG, a JPEG goes into the PDF as it is. Typst would decode one that it was given bare."""
    (x, y), (width, height) = backdrop.corner, backdrop.size
    return (
        f'<rect width="100%" height="100%"/><image x="{x}" y="{y}" width="{width}" height="{height}" '
        f'href="data:image/jpeg;base64,{b64encode(backdrop.jpeg).decode()}"/>'
    )


def _shape(shape: Polyline | Dot) -> str:
    if isinstance(shape, Dot):
        return f'<circle cx="{shape.x:.2f}" cy="{shape.y:.2f}" r="{shape.radius}" fill="{shape.fill}"/>'
    points = " ".join(f"{x:.2f},{y:.2f}" for x, y in shape.points)
    dashes = f"{4 * shape.width} {3 * shape.width}" if shape.dashed else "none"
    return (
        f'<polyline points="{points}" fill="{shape.fill or "none"}" fill-opacity="{shape.opacity}" '
        f'stroke="{shape.stroke or "none"}" stroke-width="{shape.width}" stroke-dasharray="{dashes}"/>'
    )
