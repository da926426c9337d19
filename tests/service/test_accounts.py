import re
from datetime import timedelta

from rimscreen.accounts import logins
from rimscreen.accounts.tables import LoginAttempt, Token, User
from rimscreen.audit.tables import Event
from rimscreen.core.database import now
from tests.service.photographs import fundus

PASSWORD = "a long password"


def first_run_link(clinic):
    with clinic.database.write() as db:
        return logins.first_run_link(db)


def invitation(admin, name="ann"):
    page = admin.submit("/users", name=name, roles="grader", sites="main")
    return re.search(r"/invitation/\w+", page.text)[0]


def is_logged_in(person):
    return person.browser.get("/account").status_code == 200


def test_the_first_run_link_makes_one_administrator(clinic):
    link, spare = first_run_link(clinic), first_run_link(clinic)
    visitor = clinic.visitor()
    assert visitor.browser.get("/first-run/guess").status_code == 404
    assert "at least 10" in visitor.submit(link, name="Root", password="short").text

    assert "Upload photographs" in visitor.submit(link, name="Root", password=PASSWORD).text

    assert [(user.name, user.roles) for user in clinic.rows(User)] == [("root", ["admin"])]
    for used in (link, spare):
        assert clinic.visitor().submit(used, name="other", password=PASSWORD).status_code == 404
    assert first_run_link(clinic) is None


def test_the_first_run_asks_who_will_grade(clinic):
    clinic.visitor().submit(first_run_link(clinic), name="root", password=PASSWORD, protocol="single")
    assert clinic.user("manager").get("protocol")["name"] == "single"


def test_the_first_run_asks_the_date_order(clinic):
    link = first_run_link(clinic)
    assert "01/02/2024" in clinic.visitor().page(link)
    clinic.visitor().submit(link, name="root", password=PASSWORD, date_order="day_first")
    uploader = clinic.user("uploader")
    files = {"list.csv": b"file,patient_id,date\na.jpg,007,01/12/2024", "a.jpg": fundus()}
    assert uploader.filed(uploader.upload(files))["a.jpg"][2] == "2024-12-01"


def test_an_invited_user_sets_a_password_once_and_logs_in_and_out(clinic, admin):
    link = invitation(admin)
    assert clinic.visitor().submit("/login", name="ann", password="").status_code == 401
    clinic.visitor().submit(link, password=PASSWORD)
    assert clinic.visitor().submit(link, password="another password").status_code == 404

    ann = clinic.visitor()
    assert ann.submit("/login?next=/account", name=" Ann", password=PASSWORD).request.path == "/account"
    cookie = ann.browser.get_cookie("rimscreen").value
    ann.submit("/logout")
    ann.browser.set_cookie("rimscreen", cookie)
    assert not is_logged_in(ann)


def test_logging_in_never_leads_to_another_host(clinic, admin):
    clinic.visitor().submit(invitation(admin), password=PASSWORD)
    for elsewhere in ("//elsewhere.invalid", "/\\elsewhere.invalid", "https://elsewhere.invalid"):
        ann = clinic.visitor()
        fields = {"name": "ann", "password": PASSWORD, "csrf_token": ann.csrf_token()}
        assert ann.browser.post("/login", query_string={"next": elsewhere}, data=fields).location == "/"


def test_logins_are_throttled_for_a_while(clinic, admin):
    clinic.visitor().submit(invitation(admin), password=PASSWORD)
    ann = clinic.visitor()
    for _ in range(logins.ATTEMPTS_PER_NAME):
        assert ann.submit("/login", name="ann", password="wrong").status_code == 401
    assert ann.submit("/login", name="ann", password=PASSWORD).status_code == 429

    clinic.set(LoginAttempt, created_at=now() - timedelta(minutes=logins.THROTTLE_MINUTES + 1))
    ann.submit("/login", name="ann", password=PASSWORD)
    assert is_logged_in(ann)
    assert len(clinic.rows(Event, kind="login_failed")) == logins.ATTEMPTS_PER_NAME


def test_logins_and_links_expire(clinic, admin):
    link = invitation(admin)
    clinic.set(Token, expires_at=now())
    assert not is_logged_in(admin)
    assert clinic.visitor().browser.get(link).status_code == 404


def test_a_token_is_stored_hashed_and_can_be_revoked_by_its_owner_alone(clinic, admin):
    admin.token = re.search(r'class="secret">(\w+)', admin.submit("/account").text)[1]
    token = clinic.rows(Token)[-1]
    assert admin.token not in str(vars(token))

    clinic.user("grader").submit(f"/account/tokens/{token.id}/revoke")
    assert admin.api("GET", "studies").status_code == 200
    admin.submit(f"/account/tokens/{token.id}/revoke")
    assert admin.api("GET", "studies").status_code == 401


def test_a_link_is_no_api_token(clinic, admin):
    visitor = clinic.visitor()
    visitor.token = invitation(admin).split("/")[-1]
    assert visitor.api("GET", "studies").status_code == 401


def test_a_disabled_user_is_shut_out_at_once(clinic, admin):
    grader = clinic.user("grader")
    admin.submit(f"/users/{grader.user.id}", roles="grader", sites="main")
    assert not is_logged_in(grader)
    assert grader.api("GET", "studies").status_code == 401


def test_an_administrator_is_told_what_is_wrong_with_a_change(clinic, admin):
    own = f"/users/{admin.user.id}"
    assert "your own role" in admin.submit(own, roles="grader", sites="main", active="on").text
    assert (
        "already a user"
        in admin.submit("/users", name=admin.user.name.upper(), roles="grader", sites="main").text
    )
    assert "already a site" in admin.submit("/sites", name="main").text
    assert [user.roles for user in clinic.rows(User)] == [["admin"]]
