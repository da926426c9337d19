"""Idle logins, and who may make the tokens that never lock."""

from datetime import timedelta

from rimscreen.accounts import logins
from rimscreen.accounts.tables import Token, User
from rimscreen.core.database import now
from tests.service.browsing import Form
from tests.service.clinic import embedded
from tests.service.test_accounts import PASSWORD, is_logged_in


def test_only_a_person_puts_off_the_lock_and_only_their_password_undoes_it(clinic, admin):
    clinic.set(User, password_hash=logins.hashed(PASSWORD))
    admin.post("login-settings", idle_minutes=30)
    csrf = {"X-CSRFToken": admin.csrf_token()}

    def post(path, **json):
        return admin.browser.post(f"/api/v1/{path}", json=json, headers=csrf)

    def minutes_left_after(act):
        clinic.set(Token, active_at=now() - timedelta(minutes=10), locks_at=now() + timedelta(minutes=5))
        act()
        return 30 if admin.browser.get("/api/v1/login").json["seconds_left"] > 20 * 60 else 5

    assert minutes_left_after(lambda: [admin.page("/workers"), post("reviews/next")]) == 5
    assert minutes_left_after(lambda: post("login/activity")) == 30
    assert minutes_left_after(lambda: admin.browser.get("/workers", headers={"Sec-Fetch-User": "?1"})) == 30
    assert minutes_left_after(lambda: admin.submit("/sites", name="north")) == 30

    clinic.set(Token, locks_at=now())
    admin.post("login-settings", idle_minutes=240)  # a token does not lock
    admin.browser.get("/login", headers={"Sec-Fetch-User": "?1"})
    assert post("login/activity").json["code"] == "login_locked"
    assert (post("login/unlock", password="wrong").status_code, is_logged_in(admin)) == (400, False)
    assert (post("login/unlock", password=PASSWORD).status_code, is_logged_in(admin)) == (200, True)

    clinic.set(Token, locks_at=now())
    for _ in range(logins.ATTEMPTS_PER_NAME):
        post("login/unlock", password="wrong")
    assert post("login/unlock", password=PASSWORD).status_code == 429
    clinic.set(Token, expires_at=now())
    assert post("login/unlock", password=PASSWORD).status_code == 401


@embedded
def test_only_admins_and_those_they_allow_make_tokens(clinic, admin):
    grader = clinic.user("grader")
    page = f"/users/{grader.user.id}"
    assert (grader.submit("/account").status_code, "New token" in grader.page("/account")) == (403, False)
    assert grader.api("GET", "studies").status_code == 200

    Form(admin, page).send(makes_tokens="on")
    assert "Copy the token" in Form(grader, "/account").send().text
    assert "Tokens revoked: 2" in Form(admin, page, f"{page}/tokens/revoke").send().text
    assert grader.api("GET", "studies").status_code == 401
