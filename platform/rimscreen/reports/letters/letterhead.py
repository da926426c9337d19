"""The programme's name, address and logo, at the top of letters and referrals."""

import io
from typing import Any

import sqlalchemy as sa
from PIL import Image, ImageOps
from pydantic import BaseModel, Field, field_validator
from sqlalchemy.orm import Session

from rimscreen.accounts.events import record
from rimscreen.accounts.queries import lock_settings
from rimscreen.accounts.tables import User
from rimscreen.core.entry import Entry
from rimscreen.core.problems import Problem
from rimscreen.core.stale import Facts, require_unchanged
from rimscreen.records.tables.letters import Letterhead
from rimscreen.reports.letters import languages
from rimscreen.reports.printing import typed

MAX_LOGO_BYTES, MAX_LOGO_PIXELS, LOGO_SIZE = 10_000_000, 40_000_000, (720, 240)
CONTACT_LINES = 5


class NewLetterhead(Entry):
    name: str = Field(min_length=1, max_length=100)
    contact: str = Field("", max_length=400, description="Address and telephone, on up to five lines.")
    language: str = Field("en", max_length=100, description="For doctors, and patients with no other.")

    @field_validator("contact")
    @classmethod
    def _fits(cls, contact: str) -> str:
        lines = [line.strip() for line in contact.splitlines() if line.strip()]
        if len(lines) > CONTACT_LINES:
            raise ValueError(f"There is room for {CONTACT_LINES} lines")
        return "\n".join(lines)


class LetterheadView(BaseModel):
    version: int
    name: str
    contact: str
    language: str
    has_logo: bool


def in_force(db: Session) -> Letterhead:
    return db.scalar(sa.select(Letterhead).order_by(Letterhead.id.desc()).limit(1)) or numbered(db, 0)


def numbered(db: Session, number: int) -> Letterhead:
    """Number 0 is the one that an installation starts with."""
    plain = Letterhead(id=0, name="Glaucoma screening programme", contact="", language=languages.ENGLISH)
    return db.get_one(Letterhead, number) if number else plain


def present_letterhead(head: Letterhead) -> LetterheadView:
    return LetterheadView(
        version=head.id,
        name=head.name,
        contact=head.contact,
        language=head.language,
        has_logo=bool(head.logo),
    )


def letterhead_facts(version: int) -> Facts:
    return {"the letterhead": f"version {version}"}


def for_layout(head: Letterhead) -> dict[str, Any]:
    lines = [typed(line) for line in head.contact.splitlines()]
    return {"name": typed(head.name), "contact": lines, "logo": list(head.logo) if head.logo else None}


def logo_from(upload: bytes) -> bytes:
    try:
        with Image.open(io.BytesIO(upload), formats=["PNG", "JPEG", "GIF", "WEBP"]) as picture:
            if picture.width * picture.height > MAX_LOGO_PIXELS:
                raise Problem(f"The logo has more than {MAX_LOGO_PIXELS // 10**6} million pixels.")
            logo = ImageOps.exif_transpose(picture).convert("RGBA")
    except (OSError, SyntaxError, ValueError, Image.DecompressionBombError):
        raise Problem("The logo must be a PNG, JPEG, GIF or WebP picture.") from None
    logo.thumbnail(LOGO_SIZE)
    logo.save(png := io.BytesIO(), "PNG", icc_profile=None)
    return png.getvalue()


def change_letterhead(
    db: Session, user: User, new: NewLetterhead | None, logo: bytes | None = None, seen: Facts | None = None
) -> Letterhead:
    """What is not given stays. An empty logo removes it."""
    lock_settings(db)
    old = in_force(db)
    require_unchanged(seen, letterhead_facts(old.id))
    head = Letterhead(name=old.name, contact=old.contact, language=old.language)
    if new:
        head.name, head.contact, head.language = new.name, new.contact, languages.code_of(new.language)
    head.logo = old.logo if logo is None else logo or None
    db.add(head)
    db.flush()
    record(db, user, "letterhead_changed", None, version=head.id)
    return head
