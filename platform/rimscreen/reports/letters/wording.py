"""What an administrator has made of the passages, in each language."""

from collections import defaultdict
from typing import Annotated

import sqlalchemy as sa
from pydantic import BaseModel, Field
from sqlalchemy.orm import Session

from rimscreen.accounts.events import record
from rimscreen.accounts.queries import lock_settings
from rimscreen.accounts.tables import User
from rimscreen.core.entry import Entry
from rimscreen.core.problems import Problem
from rimscreen.core.stale import Facts, require_unchanged
from rimscreen.records.tables.letters import Wording
from rimscreen.reports.letters import languages
from rimscreen.reports.letters.languages import ENGLISH
from rimscreen.reports.letters.passages import BLANK, BLANKS, PASSAGES

LONGEST_PASSAGE = 5000

Texts = dict[str, str]  # by passage


class Language(BaseModel):
    language: str = Field(ENGLISH, max_length=100, description="Its code, or its name in English.")


class NewWording(Entry, Language):
    passages: dict[str, Annotated[str, Field(max_length=LONGEST_PASSAGE)]] = Field(
        description="Those left out stay. An empty one goes back to the built-in English, or untranslated."
    )


class PassageView(BaseModel):
    name: str
    group: str
    title: str
    text: str = Field(description="Empty if it is not translated.")
    english: str
    outdated: bool = Field(description="The English has been edited since it was translated.")


class Translation(BaseModel):
    language: str
    name: str
    missing: int


class WordingView(Translation):
    version: int
    passages: list[PassageView]
    languages: list[Translation]


def _latest(db: Session) -> dict[str, dict[str, Wording]]:
    ids = sa.select(sa.func.max(Wording.id)).group_by(Wording.language, Wording.passage)
    rows: dict[str, dict[str, Wording]] = defaultdict(dict)
    for row in db.scalars(sa.select(Wording).where(Wording.id.in_(ids), Wording.passage.in_(PASSAGES))):
        rows[row.language][row.passage] = row
    return rows


def built_in(code: str) -> Texts:
    return {name: passage.english for name, passage in PASSAGES.items() if code == ENGLISH}


def in_force(db: Session) -> dict[str, Texts]:
    """By language. English is always whole."""
    edited = {
        code: {name: row.text for name, row in rows.items() if row.text} for code, rows in _latest(db).items()
    }
    english = built_in(ENGLISH) | edited.pop(ENGLISH, {})
    return {ENGLISH: english} | {code: texts for code, texts in edited.items() if texts}


def present_wording(db: Session, language: str) -> WordingView:
    code, texts, rows = languages.code_of(language), in_force(db), _latest(db)
    own = texts.setdefault(code, {})
    summaries = {
        one: Translation(language=one, name=languages.name_of(one), missing=len(PASSAGES) - len(its))
        for one, its in texts.items()
    }
    edited = {name: row.id for name, row in rows[ENGLISH].items()}
    passages = [
        PassageView(
            name=name,
            group=passage.group,
            title=passage.title,
            text=own.get(name, ""),
            english=texts[ENGLISH][name],
            outdated=name in own and name in edited and rows[code][name].id < edited[name],
        )
        for name, passage in PASSAGES.items()
    ]
    version = max((row.id for row in rows[code].values()), default=0)
    return WordingView(
        **summaries[code].model_dump(), version=version, passages=passages, languages=list(summaries.values())
    )


def wording_facts(view: WordingView) -> Facts:
    return {f"the {view.name} wording": f"version {view.version}"}


def checked(new: NewWording) -> Texts:
    texts = {}
    for name, text in new.passages.items():
        if name not in PASSAGES:
            raise Problem(f"There is no passage called {name[:50]}.")
        texts[name] = "\n".join(line.rstrip() for line in text.strip().splitlines())
        if unknown := [blank for blank in BLANK.findall(text) if blank not in BLANKS]:
            raise Problem(
                f"“{PASSAGES[name].title}” ({PASSAGES[name].group.lower()}) has {{{unknown[0][:50]}}}, which "
                f"cannot be filled in. Keep these in English: {', '.join(f'{{{one}}}' for one in BLANKS)}."
            )
    return texts


def change_wording(db: Session, user: User, new: NewWording, seen: Facts | None = None) -> WordingView:
    lock_settings(db)
    view = present_wording(db, new.language)
    require_unchanged(seen, wording_facts(view))
    was = {one.name: one.text for one in view.passages}
    if changed := {name: text for name, text in checked(new).items() if text != was[name]}:
        db.add_all(Wording(language=view.language, passage=name, text=text) for name, text in changed.items())
        record(db, user, "wording_changed", None, language=view.language, passages=list(changed))
    return present_wording(db, view.language)
