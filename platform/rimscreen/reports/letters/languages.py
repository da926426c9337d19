"""A language is kept as its code, such as `pl` or `zh_Hant`. People type its name or its code."""

from collections.abc import Collection
from datetime import date
from functools import cache, lru_cache

from babel import Locale, localedata
from babel.core import get_locale_identifier, parse_locale
from babel.dates import format_date, format_skeleton

from rimscreen.core.problems import Problem
from rimscreen.records.tables.patients import folded

ENGLISH = "en"
OTHER_NAMES = {"mandarin": "zh", "farsi": "fa", "bengali": "bn", "tagalog": "fil", "panjabi": "pa"}


@cache
def names() -> dict[str, str]:
    """In English, by code."""
    return dict(Locale(ENGLISH).languages)


@cache
def _codes() -> dict[str, str]:
    return {folded(name): code for code, name in names().items()} | OTHER_NAMES


@lru_cache(100)
def _locale(code: str) -> Locale | None:
    """English dates have the day first, as everywhere else in Rimscreen."""
    known = [one for one in ("en_GB" if code == ENGLISH else code, base_of(code)) if localedata.exists(one)]
    return Locale.parse(known[0]) if known else None


def base_of(code: str) -> str:
    return code.partition("_")[0]


def name_of(code: str) -> str:
    return names().get(code) or f"{names()[base_of(code)]} ({code.partition('_')[2]})"


def _code_of(typed: str) -> str | None:
    if code := _codes().get(folded(typed.strip())):
        return code
    try:
        parts = parse_locale(typed.strip().replace("-", "_"))
    except ValueError:
        return None
    return get_locale_identifier(parts[:3]) if parts[0] in names() else None


def code_of(typed: str) -> str:
    if code := _code_of(typed):
        return code
    raise Problem("That language is not known. Give its name in English, or its code, such as `pl`.")


def meant_by(typed: str | None, codes: Collection[str]) -> str | None:
    """Which of these a patient's record asks for. It may give the language's own name for itself."""
    if code := typed and _code_of(typed):
        return next((one for one in (code, base_of(code)) if one in codes), None)
    own = {folded(locale.language_name or one): one for one in codes if (locale := _locale(one))}
    return own.get(folded((typed or "").strip()))


def day_in(code: str, day: date) -> str:
    return format_date(day, "long", locale) if (locale := _locale(code)) else day.isoformat()


def month_in(code: str, day: date) -> str:
    return format_skeleton("yMMMM", day, locale=locale) if (locale := _locale(code)) else f"{day:%Y-%m}"
