"""An installation inside the test's own process: the real app, stores and models, but no waiting."""

import re
from urllib.parse import quote

import pytest
import sqlalchemy as sa

from rimscreen.accounts import actions, tokens
from rimscreen.accounts.tables import Site
from rimscreen.core.jobs import any_due
from rimscreen.records.tables.analyses import AnalysisJob
from rimscreen.web.app import create_app
from rimscreen_workers.analyse import SIZES, Worker

# For a test that takes no different path through the database or the store.
embedded = pytest.mark.parametrize("stack", ["embedded"])


class Clinic:
    def __init__(self, programme, analyser):
        self.programme, self.database, self.analyser = programme, programme.database, analyser
        self.app = create_app(programme)
        self.app.testing = True

    def user(self, role, site="main", name=None):
        """Adds a user, who holds an API token and is logged in. "grader+manager" gives both roles."""
        with self.database.write() as db:
            if not db.scalar(sa.select(Site).filter_by(name=site)):
                actions.add_site(db, "command_line", site)
            user = actions.add_user(db, "command_line", name or f"{role}-{site}", role.split("+"), [site])
            token, login = tokens.issue(db, "api", user), tokens.issue(db, "login", user)
        person = Person(self.app, user, token)
        with person.browser.session_transaction() as session:
            session["login"] = login
        return person

    def visitor(self):
        return Person(self.app)

    def analyse(self):
        """Does what workers would, until no job waits."""
        for _ in range(20):
            Worker(self.programme, self.analyser, SIZES["cpu"]).work()
            with self.database.read() as db:
                if not any_due(db, AnalysisJob):
                    return
        raise AssertionError("Jobs still wait")

    def rows(self, table, **where):
        with self.database.read() as db:
            return db.scalars(sa.select(table).filter_by(**where).order_by(table.id)).all()

    def set(self, table, **values):
        with self.database.write() as db:
            db.execute(sa.update(table).values(**values))


class Person:
    def __init__(self, app, user=None, token=None):
        self.user, self.token = user, token
        self.browser = app.test_client()
        self._script = app.test_client(use_cookies=False)

    def api(self, method, path, headers=None, **options):
        headers = {"Authorization": f"Bearer {self.token}"} | (headers or {})
        return self._script.open(f"/api/v1/{path}", method=method, headers=headers, **options)

    def get(self, path):
        response = self.api("GET", path)
        assert response.status_code == 200, response.json
        return response.json

    def page(self, path):
        response = self.browser.get(path)
        assert response.status_code == 200
        return response.text

    def csrf_token(self):
        return re.search(r'name="csrf-token" content="([^"]+)"', self.page("/login"))[1]

    def submit(self, path, **fields):
        return self.browser.post(path, data=fields | {"csrf_token": self.csrf_token()}, follow_redirects=True)

    def open_batch(self, **fields):
        response = self.api("POST", "batches", json=fields)
        assert response.status_code == 201, response.json
        return response.json["id"]

    def send(self, batch_id, name, data):
        return self.api("POST", f"batches/{batch_id}/files", data=data, headers={"File-Name": quote(name)})

    def upload(self, files, **fields):
        """Sends `{name: bytes}` as one batch, closes it and returns its id."""
        batch_id = self.open_batch(**fields)
        for name, data in files.items():
            response = self.send(batch_id, name, data)
            assert response.status_code == 201, response.json
        assert self.api("POST", f"batches/{batch_id}/close").status_code == 200
        return batch_id

    def receipt(self, batch_id):
        return {line["file"]: line for line in self.get(f"batches/{batch_id}/receipt?limit=1000")["lines"]}

    def post(self, path, **body):
        response = self.api("POST", path, json=body)
        assert response.status_code < 300, response.json
        return response.json if response.data else None

    def filed(self, batch_id):
        """Each line's status, patient, visit date and eye."""
        return {
            name: (
                line["status"],
                line["patient_id"],
                line["visit_date"],
                (line["photograph"] or {}).get("eye"),
            )
            for name, line in self.receipt(batch_id).items()
        }
