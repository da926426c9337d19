import json
import re
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pyotp
import pytest

from rimscreen.accounts import logins, second_factors
from rimscreen.accounts.tables import LoginAttempt, Token, User
from rimscreen.audit.tables import Event
from rimscreen.core.database import now
from tests.service.browsing import Form
from tests.service.clinic import embedded
from tests.service.test_accounts import PASSWORD, invitation, is_logged_in

CODE_PAGE = "/login/code"


class Phone:
    """Its clock and the server's stand still, but for `next_code`."""

    def __init__(self, monkeypatch):
        self.time = now()
        monkeypatch.setattr(second_factors, "now", lambda: self.time)

    def scan(self, page):
        self.app = pyotp.TOTP(re.search(r'class="secret">([A-Z2-7 ]+)<', page)[1].replace(" ", ""))

    def next_code(self):
        self.time += timedelta(seconds=30)
        return self.app.at(self.time)


@pytest.fixture
def phone(monkeypatch):
    return Phone(monkeypatch)


def recovery_codes(page):
    return re.findall(r"(?:[A-Z2-7]{4}-){3}[A-Z2-7]{4}", page.text)


def with_password(clinic):
    browser = clinic.visitor()
    browser.submit("/login", name="ann", password=PASSWORD)
    return browser


def gets_in(clinic, code):
    browser = with_password(clinic)
    browser.submit(CODE_PAGE, one_time_code=code)
    return is_logged_in(browser)


@pytest.fixture
def ann(clinic, admin, phone):
    """Who had to set one up before her link let her in."""
    admin.post("login-settings", second_factor=True)
    ann = clinic.visitor()
    phone.scan(ann.submit(invitation(admin), password=PASSWORD).text)
    assert "code is wrong" in Form(ann, CODE_PAGE).send(one_time_code="12345").text
    assert not is_logged_in(ann)
    ann.codes = recovery_codes(Form(ann, CODE_PAGE).send(one_time_code=phone.next_code()))
    assert (is_logged_in(ann), len(set(ann.codes))) == (True, 10)
    return ann


def test_a_password_is_not_enough_and_each_code_works_once(clinic, admin, phone, ann):
    half = with_password(clinic)
    assert half.browser.get("/api/v1/studies").status_code == 401
    assert 'class="secret"' not in half.page(CODE_PAGE)
    assert not gets_in(clinic, phone.app.at(phone.time))  # the one that set it up

    code, browsers = phone.next_code(), [with_password(clinic) for _ in range(3)]
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(lambda one: one.submit(CODE_PAGE, one_time_code=f"{code[:3]} {code[3:]}"), browsers))
    assert sorted(map(is_logged_in, browsers)) == [False, False, True]
    assert [gets_in(clinic, ann.codes[0].lower()) for _ in range(2)] == [True, False]

    ann_id = clinic.rows(User, name="ann")[0].id
    link = re.search(r"/invitation/\w+", admin.submit(f"/users/{ann_id}/link").text)[0]
    assert half.submit(link, password=PASSWORD).request.path == CODE_PAGE
    half.submit(CODE_PAGE, one_time_code=phone.next_code())
    kept = json.dumps(
        [[one.details for one in clinic.rows(Event)], [one.digest for one in clinic.rows(Token)]]
    )
    shown = kept + half.page("/account") + admin.page(f"/users/{ann_id}")
    assert not any(one in shown for one in (phone.app.secret, ann.codes[1], ann.codes[1].replace("-", "")))
    assert half.browser.get("/account/second-factor").location == "/account"


@embedded
def test_the_right_password_buys_no_more_guesses(clinic, phone, ann):
    for guess in range(logins.ATTEMPTS_PER_NAME):
        assert not gets_in(clinic, f"0000{guess}é")
    assert with_password(clinic).submit(CODE_PAGE, one_time_code=phone.next_code()).status_code == 429
    clinic.set(LoginAttempt, created_at=now() - timedelta(minutes=logins.THROTTLE_MINUTES + 1))
    assert gets_in(clinic, phone.next_code())


@embedded
def test_changing_it_takes_the_password_and_a_code(clinic, admin, phone, ann):
    def send(action, **typed):
        return Form(ann, "/account", f"/account/{action}").send(**{"password": PASSWORD} | typed)

    refused = send("second-factor/remove", password="wrong", one_time_code=ann.codes[0])
    assert ("password is wrong" in refused.text, recovery_codes(refused)) == (True, [])
    assert "code is wrong" in send("recovery-codes", one_time_code="1").text
    new = recovery_codes(send("recovery-codes", one_time_code=ann.codes[0]))
    assert not gets_in(clinic, ann.codes[1])

    admin.post("login-settings", second_factor=False)
    send("second-factor/remove", one_time_code=new[0])
    elsewhere = with_password(clinic)
    assert is_logged_in(elsewhere)
    old = phone.app.secret
    phone.scan(ann.page("/account/second-factor"))
    Form(ann, "/account/second-factor").send(password=PASSWORD, one_time_code=phone.next_code())
    assert (phone.app.secret != old, is_logged_in(elsewhere), gets_in(clinic, new[1])) == (True, False, False)
    assert gets_in(clinic, phone.next_code())


@embedded
@pytest.mark.parametrize("by", ["page", "command"])
def test_a_lost_one_is_reset(clinic, admin, installation, ann, by):
    if by == "page":
        page = f"/users/{clinic.rows(User, name='ann')[0].id}"
        Form(admin, page, f"{page}/second-factor/reset").send()
    else:
        installation.run("user", "reset-second-factor", "ann")
    assert not is_logged_in(ann)
    assert "Set up a second factor" in with_password(clinic).page(CODE_PAGE)
    assert not gets_in(clinic, ann.codes[0])
