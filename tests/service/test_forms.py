"""What all forms share: a repeat does nothing more, an error keeps what was typed, and Back works."""

import re
from importlib.resources import files

import pytest
from playwright.sync_api import expect

from rimscreen.accounts import logins, submissions
from rimscreen.accounts.submissions import Submission
from rimscreen.accounts.tables import Token, User
from rimscreen.audit.tables import Event
from rimscreen.core.database import now
from rimscreen.core.problems import Conflict, Unavailable
from rimscreen.web import forms
from rimscreen.web.access import CALLS
from tests.service.browsing import Form, log_in
from tests.service.clinic import embedded
from tests.service.grading import add_study, grade, set_rules
from tests.service.test_access import private_routes

PASSWORD = "a long password"


def notice(answer):
    return re.search(r'class="notice flashed[^>]*>(.*?)</p>', answer.text)[1]


def given_a_referral(clinic, admin):
    set_rules(clinic, name="single")
    add_study(clinic, patient="Quill")
    grade(admin, "refer")


def test_every_form_on_every_page_has_its_key():
    for template in files("rimscreen.web").glob("templates/**/*.html"):
        for form in re.findall(r'<form[^>]*method="post".*?</form>', template.read_text(), re.DOTALL):
            assert "parts.csrf(" in form, template.name


@embedded
def test_every_route_takes_a_form_once_and_leads_back_to_one_that_it_refuses(clinic, admin):
    """Each route's own function is replaced, since few of them would take the same made-up fields."""
    calls, refusing = [], False

    def stand_in(**_):
        calls.append(1)
        if refusing:
            raise Conflict("Not now.")
        return forms.done(f"Call {len(calls)}.")

    stand_in.permission = lambda user: True
    paths = [one for method, one in private_routes(clinic) if method == "POST" and not one.startswith(CALLS)]
    routes = clinic.app.url_map.bind("localhost")
    assert len(paths) > 30
    for path in paths:
        endpoint = routes.match(path, "POST")[0]
        form = Form(admin, "/account", "/logout")
        form.action, refusing = path, False
        with pytest.MonkeyPatch.context() as patch:
            patch.setitem(clinic.app.view_functions, endpoint, stand_in)
            calls.clear()
            assert [notice(form.send()) for _ in range(2)] == ["Call 1.", "Call 1."], path
            refusing = True
            answer = form.send(note="As typed", password="A secret")
        assert (answer.request.path, notice(answer)) == ("/account", "Not now."), path
        assert ("As typed" in answer.text, "A secret" in answer.text) == (True, False), path


@pytest.mark.parametrize(
    ("page", "action", "typed", "kind"),
    [
        ("/studies/1", "/studies/1/amend", {"R": "no_refer", "reason": "Looked again"}, "outcome_amended"),
        ("/users", "/users", {"name": "ann", "sites": "main"}, "user_invited"),
        ("/reports", "/reports/programme/issue", {}, "report_issued"),
        ("/failsafe/referrals", "/studies/1/referral", {"step": "sent"}, "follow_up_recorded"),
        ("/account", "/account", {}, "token_added"),
    ],
)
def test_a_form_sent_four_times_at_once_and_again_acts_once(clinic, admin, page, action, typed, kind):
    given_a_referral(clinic, admin)
    form = Form(admin, page, action)

    answers = [*form.send_at_once(4, **typed), form.send(**typed)]

    assert len(clinic.rows(Event, kind=kind)) == 1
    assert len({(answer.request.path, notice(answer)) for answer in answers}) == 1
    assert all("flashed good" in answer.text for answer in answers)


@embedded
def test_the_same_form_on_a_new_page_acts_again(clinic, admin):
    tokens = {notice(Form(admin, "/account").send()) for _ in range(2)}
    assert len(tokens) == len(clinic.rows(Event, kind="token_added")) == 2


def test_a_password_that_is_sent_twice_logs_in_both_times(clinic, admin):
    link = re.search(r"/invitation/\w+", Form(admin, "/users").send(name="ann", sites="main").text)[0]
    answers = Form(clinic.visitor(), link).send_at_once(2, password=PASSWORD)
    assert [answer.request.path for answer in answers] == ["/review", "/review"]
    assert len(clinic.rows(Event, kind="password_set")) == 1


@embedded
def test_a_form_that_met_an_outage_can_be_sent_again(clinic, admin, monkeypatch):
    def fail(*_):
        raise Unavailable("The store is out.")

    given_a_referral(clinic, admin)
    form = Form(admin, "/reports", "/reports/programme/issue")
    with monkeypatch.context() as patch:
        patch.setattr(type(clinic.programme.objects), "put", fail)
        assert form.send().status_code == 503
    assert "is issued" in notice(form.send())


@embedded
def test_a_repeat_of_a_form_whose_server_died_is_not_taken(clinic, admin, monkeypatch):
    form = Form(admin, "/account")
    form.send()
    clinic.set(Submission, answered=False, answer=None)
    monkeypatch.setattr(submissions, "SECONDS_TO_WAIT", 0.1)
    assert "already sent" in form.send().text
    assert len(clinic.rows(Event, kind="token_added")) == 1


def test_stale_settings_are_refused_with_what_has_changed(clinic, admin):
    stale = Form(admin, "/settings")
    admin.post("protocol", name="single", deadline_days=3)
    refusal = notice(stale.send(sample_rate="20"))
    assert "protocol is now single (it was double); the deadline is now 3 days (it was 7 days)" in refusal
    assert [admin.get("protocol")[name] for name in ("name", "sample_rate")] == ["single", 0.1]


def test_a_search_is_kept_for_its_own_browser_until_an_erasure(clinic, admin):
    add_study(clinic, patient="Quill")
    manager = clinic.user("manager")
    found = Form(manager, "/studies").send(patient="Quill")
    results = found.request.full_path

    assert 'value="Quill"' in manager.page(results)
    with manager.browser.session_transaction() as session:
        assert "Quill" not in f"{results} {dict(session)} {[vars(row) for row in clinic.rows(Submission)]}"
    assert found.headers["Cache-Control"] == "no-store"
    assert 'value="Quill"' not in admin.browser.get(results, follow_redirects=True).text

    admin.post("patients/1/erase", patient_id="Quill")
    gone = manager.browser.get(results, follow_redirects=True)
    assert ("Quill" in gone.text, "no longer kept" in gone.text) == (False, True)


@embedded
@pytest.mark.parametrize("page", ["/studies", "/audit"])
def test_a_search_that_is_refused_leads_back_to_its_form(admin, page):
    answer = Form(admin, page).send(patient="Quill", first_date="2024-03-02", last_date="2024-03-01")
    assert (answer.request.query_string, "Quill" in answer.text) == (b"", True)
    assert "is after the last" in notice(answer)


@embedded
def test_a_visitor_cannot_have_more_kept_than_their_failed_logins(clinic):
    for _ in range(logins.ATTEMPTS_PER_NAME + 3):
        form = Form(clinic.visitor(), "/login")
        answer = form.send(name="ann", password="wrong")
        form.action = "/invitation/guess"
        assert form.send(password="wrong").status_code == 404
    assert answer.status_code == 429
    assert len(clinic.rows(Submission)) == logins.ATTEMPTS_PER_NAME


def test_what_is_kept_expires(clinic, admin):
    Form(admin, "/studies").send(patient="Quill")
    submissions.sweep(clinic.programme)
    assert len(clinic.rows(Submission)) == 1
    clinic.set(Submission, created_at=now() - submissions.KEPT_FOR)
    submissions.sweep(clinic.programme)
    assert clinic.rows(Submission) == []


@embedded
def test_in_a_browser_repeats_do_nothing_more(clinic, admin, installation, page):
    installation.serve("web", "--processes", 1)
    log_in(page, installation, admin, "/users")
    page.get_by_label("User's name").fill("ann")
    page.get_by_role("button", name="Add user").dblclick()
    expect(page.get_by_role("status")).to_contain_text("/invitation/")
    assert len(clinic.rows(User, name="ann")) == 1

    page.goto(installation.url + "/account")
    before = len(clinic.rows(Token))
    page.get_by_role("button", name="New token").click()
    expect(page.locator(".secret")).to_be_visible()
    page.reload()
    expect(page.locator(".secret")).to_have_count(0)
    assert len(clinic.rows(Token)) == before + 1


@embedded
def test_in_a_browser_a_slow_double_click_acts_once_and_shows_no_error(clinic, admin, installation, page):
    """The first answer is lost, as it is when a second click overtakes it."""

    def send_twice(route):
        if route.request.method == "POST":
            route.fetch(max_redirects=0)
        route.continue_()

    given_a_referral(clinic, admin)
    installation.serve("web", "--processes", 1)
    log_in(page, installation, admin, "/reports")
    page.route(re.compile("/(issue|referral|amend)$"), send_twice)
    page.get_by_role("button", name="Issue this report").dblclick()
    expect(page.get_by_role("status")).to_contain_text("is issued")

    page.goto(installation.url + "/failsafe/referrals")
    page.get_by_role("button", name="Mark as sent").click()
    page.locator(":popover-open").get_by_role("button", name="Mark as sent").dblclick()
    expect(page.get_by_role("status")).to_contain_text("marked as sent")

    page.goto(installation.url + "/studies/1")
    page.get_by_text("Amend the outcome").click()
    page.get_by_role("group", name="Left eye").get_by_label("Refer", exact=True).check()
    page.get_by_label("Reason for the amendment").fill("Looked again")
    page.get_by_role("button", name="Amend", exact=True).dblclick()
    expect(page.get_by_role("status")).to_contain_text("is amended")

    for kind in ("report_issued", "follow_up_recorded", "outcome_amended"):
        assert len(clinic.rows(Event, kind=kind)) == 1, kind


@embedded
def test_in_a_browser_back_returns_to_search_results(clinic, admin, installation, page):
    add_study(clinic, patient="Quill")
    add_study(clinic, patient="Other")
    admin.page("/studies/1")
    installation.serve("web", "--processes", 1)
    for path, link in (("/studies", "Quill"), ("/audit", "Study 1")):
        log_in(page, installation, admin, path)
        page.locator("#search [name=patient]").fill("Quill")
        page.get_by_role("button", name="Search").click()
        page.wait_for_url("**?form=*")
        page.get_by_role("link", name=link, exact=True).first.click()
        page.wait_for_url("**/studies/1")

        page.go_back()

        expect(page.locator("#search [name=patient]")).to_have_value("Quill")
        expect(page.get_by_role("link", name=link, exact=True).first).to_be_visible()
        expect(page.get_by_role("link", name=re.compile("Other|Study 2"))).to_have_count(0)


@embedded
def test_in_a_browser_an_error_keeps_what_was_typed(clinic, admin, installation, page):
    given_a_referral(clinic, admin)
    installation.serve("web", "--processes", 1)
    log_in(page, installation, admin, "/users")
    page.get_by_label("User's name").fill(admin.user.name)
    page.get_by_label("Senior").check()
    page.get_by_role("button", name="Add user").click()
    expect(page.get_by_role("alert")).to_contain_text("already a user")
    expect(page.get_by_label("User's name")).to_have_value(admin.user.name)
    expect(page.get_by_label("Senior")).to_be_checked()

    page.goto(installation.url + "/failsafe/referrals")
    page.get_by_role("button", name="Mark as sent").click()
    form = page.locator("form:popover-open")
    form.get_by_label("Day").fill("2999-01-01")
    form.get_by_label("Note").fill('"Ward" <7>')
    form.get_by_role("button", name="Mark as sent").click()
    expect(form.get_by_role("alert")).to_be_visible()
    expect(form.get_by_label("Note")).to_have_value('"Ward" <7>')
