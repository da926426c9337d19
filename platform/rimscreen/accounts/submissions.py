"""The forms that browsers have sent lately, each with its answer, so that none is acted on twice.

An answer may hold a patient's name, a link or a token. It is encrypted with a secret that only the
browser's cookie has, so neither the database nor a backup can give it away.
"""

import hashlib
import hmac
import json
import time

import sqlalchemy as sa
from Crypto.Cipher import AES
from pydantic import BaseModel
from sqlalchemy.orm import Mapped, Session, mapped_column

from rimscreen.accounts.tokens import LIFETIMES
from rimscreen.core.database import Database, Table, now
from rimscreen.core.problems import Conflict
from rimscreen.core.programme import Programme

KEPT_FOR = LIFETIMES["login"]  # after that, its page can send nothing
SECONDS_TO_WAIT = 30
TAG_BYTES = 16

Fields = dict[str, list[str]]


class Submission(Table):
    __tablename__ = "submissions"
    __table_args__ = (sa.Index(None, "created_at"),)

    key: Mapped[str] = mapped_column(unique=True)
    answered: Mapped[bool] = mapped_column(default=False)
    answer: Mapped[bytes | None]  # none once it is forgotten


class Answer(BaseModel):
    """Where a form led, and what that page says of it."""

    page: str
    message: str | None = None
    secret: str | None = None  # shown under the message, to be copied
    refused: bool = False
    login: str | None = None  # that the form started
    # The form itself, if it was refused or its page needs it.
    action: str = ""
    came_from: str | None = None
    fields: Fields = {}


class Submissions:
    """Those of one browser, for as long as its cookie has the same secret."""

    def __init__(self, database: Database, browser_secret: str) -> None:
        self.database, self.secret = database, browser_secret.encode()
        self.cipher_key = hashlib.sha512(self.secret).digest()

    def key_of(self, action: str, fields: Fields) -> str:
        return hmac.new(self.secret, json.dumps([action, fields]).encode(), "sha256").hexdigest()[:32]

    def begin(self, key: str) -> Answer | None:
        """None if the form is new, and the caller must `finish` or `abandon` it. Else the first answer."""
        deadline = time.monotonic() + SECONDS_TO_WAIT
        while time.monotonic() < deadline:
            row = self._row(key)
            if row is None and self._claim(key):
                return None
            if row and row.answered:
                if answer := self._open(row):
                    return answer
                break
            time.sleep(0.05)
        raise Conflict("This form was already sent. Check what it did before you send it again.")

    def finish(self, key: str, answer: Answer) -> None:
        cipher = AES.new(self.cipher_key, AES.MODE_SIV)
        encrypted, tag = cipher.encrypt_and_digest(answer.model_dump_json().encode())
        with self.database.write() as db:
            db.execute(sa.update(Submission).filter_by(key=key).values(answered=True, answer=tag + encrypted))

    def abandon(self, key: str) -> None:
        with self.database.write() as db:
            db.execute(sa.delete(Submission).filter_by(key=key))

    def answer_to(self, key: str) -> Answer | None:
        row = self._row(key)
        return self._open(row) if row else None

    def _claim(self, key: str) -> bool:
        try:
            with self.database.write() as db:
                db.add(Submission(key=key))
        except sa.exc.IntegrityError:
            return False
        return True

    def _row(self, key: str) -> Submission | None:
        with self.database.read() as db:
            return db.scalar(sa.select(Submission).filter_by(key=key))

    def _open(self, row: Submission) -> Answer | None:
        if row.answer is None:
            return None
        cipher = AES.new(self.cipher_key, AES.MODE_SIV)
        try:
            text = cipher.decrypt_and_verify(row.answer[TAG_BYTES:], row.answer[:TAG_BYTES])
        except ValueError:  # another browser's
            return None
        return Answer.model_validate_json(text)


def forget_answers(db: Session) -> None:
    """For an erasure. All go, since nobody can tell which of them name the patient."""
    db.execute(sa.update(Submission).where(Submission.answer.is_not(None)).values(answer=None))


def sweep(programme: Programme) -> None:
    expired = Submission.created_at < now() - KEPT_FOR
    with programme.database.read() as db:
        if not db.scalar(sa.select(sa.exists().where(expired))):
            return
    with programme.database.write() as db:
        db.execute(sa.delete(Submission).where(expired))
