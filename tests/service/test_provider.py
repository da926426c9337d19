"""Login through a real OpenID Connect provider, npm's `oidc-provider`, on loopback."""

import json
import re
import signal
import time
from contextlib import contextmanager
from datetime import timedelta
from pathlib import Path

import pytest
import requests
from playwright.sync_api import expect

from rimscreen.accounts import logins
from rimscreen.accounts.tables import GroupRule, Token, User
from rimscreen.audit.tables import Event
from rimscreen.core.database import now
from rimscreen.records.tables.grading import Review
from tests.needs import lacking
from tests.service.browsing import Form, log_in
from tests.service.clinic import embedded
from tests.service.grading import add_study, take
from tests.service.servers import PATIENCE, Server, free_port
from tests.service.workstation.steps import then_it_is_accessible

FOLDER = Path(__file__).with_name("provider")
SECRET, PASSWORD = "s3cret+of/the:client", "a long password"
RETURN = "/login/provider/return"


class Hospital:
    def __init__(self, file):
        self.port, self.file, self.people = free_port(), file, {}
        self.issuer = f"http://127.0.0.1:{self.port}"
        self.save()

    def save(self, **forgery):
        self.file.write_text(json.dumps({"people": self.people} | forgery))

    def employs(self, subject, name, /, *groups, **claims):
        self.people[subject] = {"preferred_username": name, "groups": groups} | claims
        self.save()

    @contextmanager
    def serving(self, rimscreen_url):
        if not (FOLDER / "node_modules").is_dir():
            lacking("oidc-provider is not installed; see docs/development.md")
        command = ["node", FOLDER / "server.js", self.port, rimscreen_url + RETURN, self.file]
        server = Server(command, lambda: requests.get(f"{self.issuer}/jwks", timeout=PATIENCE).ok)
        try:
            server.start()
            yield self
        finally:
            server.stop(signal.SIGKILL)

    def answer_for(self, person, subject, start="/login/provider"):
        """Goes to the provider as a browser would, and gives the address that it sends the person back to."""
        url = person.browser.get(start).location
        with requests.Session() as away:
            while url.startswith(self.issuer):
                who = {"who": subject} if "/interaction/" in url else None
                answer = away.get(url, params=who, allow_redirects=False, timeout=PATIENCE)
                url = requests.compat.urljoin(url, answer.headers["Location"])
        return url

    def log_in(self, person, subject, start="/login/provider?next=/account"):
        return person.browser.get(self.answer_for(person, subject, start), follow_redirects=True).text


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    with Hospital(tmp_path_factory.mktemp("provider") / "state.json").serving("http://localhost") as hospital:
        yield hospital


@pytest.fixture
def hospital(running, clinic, admin):
    running.people.clear()
    running.employs("1001", "Ann", "eye-graders", "canteen", name="Ann Ng")
    clinic.set(User, password_hash=logins.hashed(PASSWORD))
    set_up(admin, running.issuer)
    admin.post("login-settings/groups", group="eye-graders", roles=["grader"], sites=["main"])
    admin.post("login-settings/groups", group="it", roles=["admin"])
    return running


def set_up(admin, issuer, **changes):
    entry = {"issuer": issuer, "client_id": "rimscreen", "client_secret": SECRET, "enabled": True}
    return admin.api("POST", "login-settings/provider", json=entry | changes)


def is_in(person):
    return person.browser.get("/account").status_code == 200


def test_groups_give_roles_and_sites_anew_at_each_login(clinic, admin, hospital):
    clinic.user("uploader", "north")
    admin.post("login-settings/groups", group="north-leads", roles=["manager"], sites=["north"])
    ann = clinic.visitor()
    assert "Grader at main" in hospital.log_in(ann, "1001")

    hospital.employs("1001", "ann.wu", "eye-graders", "north-leads", name="Ann Wu")
    assert "Grader, manager at main, north" in hospital.log_in(ann, "1001")
    (user,) = clinic.rows(User, subject="1001")
    assert (user.name, user.full_name) == ("ann", "Ann Wu")
    Form(admin, f"/users/{user.id}").send(roles="admin", makes_tokens="on")
    ann.token = re.search(r'class="secret">(\w+)', ann.submit("/account").text)[1]
    assert ann.browser.get("/users").status_code == 403
    add_study(clinic)
    take(ann)

    hospital.employs("1001", "ann", "canteen")
    hospital.employs("1002", "bo", "canteen")
    for subject in ("1001", "1002"):
        assert "None of your groups" in hospital.log_in(clinic.visitor(), subject)
    assert (is_in(ann), ann.api("GET", "studies").status_code) == (False, 401)
    assert ([one.state for one in clinic.rows(Review)], clinic.rows(User, name="bo")) == (["released"], [])

    hospital.employs("1001", "ann", realm={"roles": ["eye-graders"]})
    set_up(admin, hospital.issuer, groups_claim="realm.roles")
    assert "Grader at main" in hospital.log_in(ann, "1001")
    Form(admin, f"/users/{user.id}").send(active=None)
    assert "is disabled" in hospital.log_in(ann, "1001")
    assert (is_in(ann), len(clinic.rows(Event, kind="login_failed"))) == (False, 3)


@embedded
def test_a_wrong_state_nonce_issuer_audience_or_signature_is_refused(clinic, hospital):
    for forgery, cause in [
        ({"forged": {"nonce": "another"}}, "nonce"),
        ({"forged": {"nonce": None}}, "nonce"),
        ({"forged": {"iss": "https://elsewhere.invalid"}}, "iss"),
        ({"forged": {"aud": "another-client"}}, "aud"),
        ({"forged": {"exp": time.time() - 600}}, "expired"),
        ({"forged": {"auth_time": time.time() - 600}}, "did not ask who you are"),
        ({"forged": {"sub": "1002"}}, "sub"),
        ({"forged": {}, "stranger": True}, "signature"),
    ]:
        hospital.save(**forgery)
        visitor = clinic.visitor()
        said = re.search(r'flashed bad"[^>]*>([^<]*)', hospital.log_in(visitor, "1001"))[1]
        assert (cause in said, is_in(visitor)) == (True, False), said

    hospital.save(forged={})  # so it was the forgeries that were refused, and not the signing again
    ann, other = clinic.visitor(), clinic.visitor()
    answer = hospital.answer_for(ann, "1001")
    others = hospital.answer_for(other, "1001")
    for person, url, cause in [
        (ann, answer.replace("state=", "state=x"), "did not begin in this browser"),
        (other, answer, "did not begin in this browser"),
        (clinic.visitor(), answer, "did not begin in this browser"),
        (other, others.replace("iss=", "iss=x"), "another issuer"),
    ]:
        assert cause in person.browser.get(url, follow_redirects=True).text
    assert clinic.rows(User, name="ann") == []

    before = ann.browser.get_cookie("rimscreen").value
    ann.browser.get(answer)
    other.browser.set_cookie("rimscreen", before)
    assert "invalid_grant" in other.browser.get(answer, follow_redirects=True).text
    assert (is_in(ann), is_in(other)) == (True, False)


@embedded
def test_a_like_name_takes_over_nothing_and_only_its_owner_can_link_an_account(clinic, admin, hospital):
    local = clinic.user("senior", name="ann")
    clinic.set(User, password_hash=logins.hashed(PASSWORD))
    visitor = clinic.visitor()
    assert "already has a user called ann" in hospital.log_in(visitor, "1001")
    assert not is_in(visitor)

    clinic.set(Token, created_at=now() - timedelta(hours=1))
    assert "Log out and in again" in hospital.log_in(local, "1001", "/account/provider")
    local.submit("/login", name="ann", password=PASSWORD)
    assert "Grader at main" in hospital.log_in(local, "1001", "/account/provider")
    assert visitor.submit("/login", name="ann", password=PASSWORD).status_code == 401
    hospital.log_in(visitor, "1001")
    assert (is_in(visitor), [one.id for one in clinic.rows(User, subject="1001")]) == (True, [local.user.id])

    hospital.employs("1002", "ann", "it")
    assert "already has a user called ann" in hospital.log_in(clinic.visitor(), "1002")
    Form(admin, f"/users/{local.user.id}").send(name="ann.ng")
    assert "Admin at every site" in hospital.log_in(clinic.visitor(), "1002")

    link = re.search(r"/invitation/\w+", admin.submit(f"/users/{local.user.id}/link").text)[0]
    clinic.visitor().submit(link, password=PASSWORD)
    assert (clinic.rows(User, subject="1001"), is_in(visitor)) == ([], False)


@embedded
def test_an_administrator_with_a_password_always_remains(clinic, admin, hospital):
    hospital.employs("1", "root", "it")
    hospital.employs("2", "other", "it")
    root = clinic.visitor()
    hospital.log_in(root, "1")
    assert "last administrator with a password" in hospital.log_in(admin, "2", "/account/provider")
    for change in ({"active": None}, {"roles": "grader"}):
        assert "last administrator" in Form(root, f"/users/{admin.user.id}").send(**change).text
    assert "shut you out" in Form(root, "/login-settings", "/login-settings/provider").send(enabled=None).text

    set_up(admin, hospital.issuer, enabled=False)
    assert (is_in(root), is_in(admin), "Log in with" in root.page("/login")) == (False, True, False)
    assert "turned off" in hospital.log_in(root, "1")


@embedded
def test_the_test_names_the_fault_and_the_secret_is_never_shown(clinic, admin, hospital):
    def tested(issuer=hospital.issuer, **changes):
        assert set_up(admin, issuer, **changes).status_code == 200
        return admin.api("POST", "login-settings/provider/test").json["message"]

    assert "refuses Rimscreen's client id or secret" in tested(client_secret="wrong")
    assert "404" in tested(hospital.issuer + "/realm")
    assert "does not refuse" in tested(hospital.issuer + "/.well-known/openid-configuration")
    assert "does not refuse" in tested(client_secret=None)
    assert set_up(admin, "http://hospital.invalid").status_code == 422
    assert "same issuer" in set_up(admin, "https://hospital.invalid", client_secret=None).json["message"]

    refused = Form(admin, "/login-settings", "/login-settings/provider").send(
        issuer="x", client_secret=SECRET
    )
    events = json.dumps([one.details for one in clinic.rows(Event)])
    assert "s3cret" not in refused.text + events + str(admin.get("login-settings/provider"))
    admin.post(f"login-settings/groups/{clinic.rows(GroupRule)[0].id}/remove")
    assert "None of your groups" in hospital.log_in(clinic.visitor(), "1001")


@embedded
def test_in_a_browser_from_setting_up_to_unlocking(clinic, admin, installation, page, tmp_path):
    def sign_in(page, subject):
        page.get_by_label("Staff number").fill(subject)
        page.get_by_role("button", name="Sign in").click()

    installation.serve("web", "--processes", 1)
    with Hospital(tmp_path / "state.json").serving(installation.url) as hospital:
        hospital.employs("1001", "ann", "eye-managers", name="Ann Ng")
        log_in(page, installation, admin, "/login-settings")
        expect(page.get_by_text(installation.url + RETURN)).to_be_visible()
        for label, text in {
            "Issuer": hospital.issuer,
            "Client id": "rimscreen",
            "Client secret": SECRET,
        }.items():
            page.get_by_label(label).fill(text)
        page.get_by_role("button", name="Save provider").click()
        page.get_by_role("button", name="Test").click()
        expect(page.get_by_role("status")).to_contain_text("The provider answers")
        page.get_by_role("link", name="Try a login").click()
        sign_in(page, "1001")
        expect(page.get_by_text("eye-managers")).to_be_visible()
        assert clinic.rows(User, name="ann") == []
        page.get_by_role("link", name="Login settings").click()
        page.get_by_label("Group's name").fill("eye-managers")
        page.get_by_label("Manager").check()
        page.get_by_role("button", name="Save group").click()
        expect(page.get_by_role("row", name="eye-managers")).to_be_visible()
        page.get_by_label("Let people log in this way").check()
        page.get_by_role("button", name="Save provider").click()
        expect(page.get_by_role("status")).to_contain_text("is on")
        then_it_is_accessible(page)
        page.get_by_role("button", name="Log out").click()
        expect(page.get_by_role("heading", name="Log in")).to_be_visible()

        page.clock.install()
        page.goto(installation.url + "/audit")
        page.get_by_role("link", name="Log in with your hospital account").click()
        sign_in(page, "1001")  # though the provider still knows this browser from the trial
        expect(page).to_have_url(installation.url + "/audit")
        expect(page.get_by_role("link", name="Ann Ng Manager")).to_be_visible()

        page.wait_for_load_state()
        clinic.set(Token, locks_at=now())
        page.clock.fast_forward("16:00")
        with page.context.expect_page() as opened:
            page.get_by_role("link", name="Unlock in a new tab").click()
        sign_in(opened.value, "1001")
        expect(opened.value.get_by_role("heading", name="Unlocked")).to_be_visible()
        opened.value.close()
        expect(page.get_by_role("dialog", name="Locked")).to_be_hidden()
    page.goto(installation.url + "/login/provider")
    expect(page.get_by_role("status")).to_contain_text("cannot be reached")
    assert "s3cret" not in installation.log.read_text()
