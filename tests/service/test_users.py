"""The pages for users, sites and one's own password."""

import re
from concurrent.futures import ThreadPoolExecutor

import pytest
from playwright.sync_api import expect

from rimscreen.accounts import actions, logins
from rimscreen.accounts.tables import Site, User
from rimscreen.audit.tables import Event
from rimscreen.core.problems import Problem
from rimscreen.records.tables.intake import Batch
from tests.service.browsing import Form, log_in
from tests.service.clinic import embedded
from tests.service.grading import Team, add_study, take

OLD, NEW = "a long password", "a longer password"


def at_once(clinic, *changes):
    """How many of the changes, each in its own transaction, were taken."""

    def make(change):
        try:
            with clinic.database.write() as db:
                return bool(change(db))
        except Problem:
            return False

    with ThreadPoolExecutor(len(changes)) as pool:
        return sum(pool.map(make, changes))


def with_a_password(clinic, admin):
    link = re.search(r"/invitation/\w+", Form(admin, "/users").send(name="ann").text)[0]
    ann = clinic.visitor()
    ann.submit(link, password=OLD)
    return ann


def test_a_stale_page_does_not_let_a_disabled_user_back_in(clinic, admin):
    page = f"/users/{clinic.user('grader').user.id}"
    stale = Form(admin, page)
    Form(clinic.user("admin", name="other"), page).send(active=None)

    assert "their account is now disabled (it was active)" in stale.send(roles="senior").text
    assert [(one.roles, one.active) for one in clinic.rows(User, name="grader-main")] == [(["grader"], False)]


@embedded
def test_in_a_browser_a_stale_page_keeps_my_edit_and_shows_theirs(clinic, admin, installation, page):
    grader = clinic.user("grader")
    installation.serve("web", "--processes", 1)
    log_in(page, installation, admin, "/users")
    expect(page.locator("table :is(input, select, button)")).to_have_count(0)  # so no edit is left unsaved
    page.get_by_role("link", name="grader-main").click()
    page.get_by_label("Senior").check()
    Form(admin, f"/users/{grader.user.id}").send(active=None)

    page.get_by_role("button", name="Save").click()

    expect(page.get_by_role("alert")).to_contain_text("now disabled")
    expect(page.get_by_label("Senior")).to_be_checked()
    expect(page.get_by_label("Active")).not_to_be_checked()
    page.get_by_role("button", name="Save").click()
    expect(page.get_by_role("row", name="grader-main")).to_contain_text(
        re.compile(r"Grader, senior.*Disabled", re.DOTALL)
    )


def test_two_administrators_cannot_disable_each_other_at_once(clinic):
    for number in range(5):
        one, other = (clinic.user("admin", name=f"{name}{number}").user for name in "ab")
        changes = [
            lambda db, by=by, whom=whom: actions.change_user(
                db, by, whom.id, actions.UserChange(roles=["admin"], sites=["main"], active=False)
            )
            for by, whom in ((one, other), (other, one))
        ]
        assert at_once(clinic, *changes) == 1


@embedded
def test_a_user_is_not_added_with_no_site_ticked(clinic, admin):
    clinic.user("grader", "north")
    assert "Choose at least one site" in Form(admin, "/users").send(name="ann").text
    assert clinic.rows(User, name="ann") == []


@embedded
@pytest.mark.parametrize("name", ["North Ward", " north  ward ", "\uff4eorth ward"])
def test_a_site_is_not_added_beside_one_that_reads_the_same(clinic, admin, name):
    clinic.user("grader", "north ward")
    for action in ("/sites", "/sites/1/rename"):
        assert "already a site called north ward" in Form(admin, "/sites", action).send(name=name).text
    assert [site.name for site in clinic.rows(Site)] == ["main", "north ward"]


def test_the_same_name_is_added_once_in_a_race(clinic):
    for number in range(5):
        names = [f"north{number}", f"North{number}", f"NORTH{number}"]
        sites = [lambda db, name=name: actions.add_site(db, "command_line", name) for name in names]
        users = [
            lambda db, name=name: actions.add_user(db, "command_line", name, ["grader"]) for name in names
        ]
        assert (at_once(clinic, *sites), at_once(clinic, *users)) == (1, 1)


@embedded
def test_a_new_site_has_the_numbering_that_was_chosen(clinic, admin):
    Form(admin, "/sites").send(name="own", numbering="own")
    Form(admin, "/sites").send(name="north", numbering="as:main")
    main, own, north = (site.register_id for site in clinic.rows(Site))
    assert main == north != own


def test_a_renamed_site_keeps_its_users_and_stays_the_default(clinic, admin):
    clinic.user("grader", "north")
    stale = Form(admin, "/sites", "/sites/1/rename")
    Form(admin, "/sites", "/sites/1/rename").send(name="St Mary's")
    assert "(it was main)" in stale.send(name="Other").text

    admin.open_batch()
    admin.open_batch(site="st mary's")
    assert [batch.site_id for batch in clinic.rows(Batch)] == [1, 1]
    with clinic.database.write() as db:
        assert [site.name for site in actions.add_user(db, "command_line", "ann", ["grader"]).sites] == [
            "St Mary's"
        ]
    assert [event.details["old_name"] for event in clinic.rows(Event, kind="site_renamed")] == ["main"]


@embedded
def test_a_user_changes_their_own_password(clinic, admin):
    ann, elsewhere = with_a_password(clinic, admin), clinic.visitor()
    elsewhere.submit("/login", name="ann", password=OLD)

    def change(old, new):
        return Form(ann, "/account", "/account/password").send(old_password=old, password=new).text

    assert "current password is wrong" in change("a wrong password", NEW)
    assert "at least 10" in change(OLD, "short")
    assert "is changed" in change(OLD, NEW)

    assert [one.browser.get("/account").status_code for one in (ann, elsewhere)] == [200, 302]
    assert clinic.visitor().submit("/login", name="ann", password=OLD).status_code == 401
    assert clinic.visitor().submit("/login", name="ann", password=NEW).status_code == 200


@embedded
def test_guesses_at_the_current_password_are_throttled(clinic, admin):
    ann = with_a_password(clinic, admin)
    for old in ["wrong"] * logins.ATTEMPTS_PER_NAME + [OLD]:
        answer = Form(ann, "/account", "/account/password").send(old_password=old, password=NEW)
    assert "Too many" in answer.text


def test_a_disabled_graders_study_goes_to_another(clinic, admin):
    team = Team(clinic)
    study_id = add_study(clinic)
    take(team.first)
    assert take(team.second) is None
    Form(admin, f"/users/{team.first.user.id}").send(active=None)
    assert take(team.second)["study_id"] == study_id
