import json
import re

import pytest
import sqlalchemy as sa

from rimscreen.audit.tables import Event
from rimscreen.web.access import CALLS, PUBLIC_ENDPOINTS
from tests.service.photographs import dicom, fundus

NAME = "<b>Quill"
PUBLIC = {
    "probes.ready",
    "probes.metrics",
    *PUBLIC_ENDPOINTS,
    "health",
    "accounts_api.unlock",
    "logins.login",
    "logins.set_password",
    "provider.come_back",
    "provider.log_in",
    "second_factors.second_step",
}
READERS = {
    "/upload": {"uploader"},
    "/batches": {"uploader", "manager"},
    "/batches/1": {"uploader", "manager"},
    "/api/v1/batches/1": {"uploader", "manager"},
    "/api/v1/batches/1/receipt": {"uploader", "manager"},
    "/studies": {"grader", "senior", "manager"},
    "/studies/1": {"grader", "senior", "manager"},
    "/api/v1/studies": {"grader", "senior", "manager"},
    "/api/v1/studies/1": {"grader", "senior", "manager"},
    "/photographs/1/view.jpg": {"grader", "senior", "manager"},
    "/api/v1/reports/programme": {"manager"},
    "/api/v1/reports/model.pdf": {"manager"},
    "/api/v1/exports": {"manager"},
    "/reports": {"manager"},
    "/reports/graders": {"manager"},
    "/reports/issued": {"manager"},
    "/reports/export": {"manager"},
    "/studies/1/report.pdf": {"grader", "senior", "manager"},
    "/review": {"grader", "senior"},
    "/training": {"grader", "senior"},
    "/failsafe": {"senior", "manager"},
    "/failsafe/referrals": {"senior", "manager"},
    "/failsafe/held": {"manager"},
    "/failsafe/changes": {"manager"},
    "/api/v1/failsafe/no-file": {"manager"},
    "/api/v1/failsafe/no-file/rows.csv": {"manager"},
    "/look-backs": {"manager"},
    "/audit": {"manager"},
    "/api/v1/audit": {"manager"},
    "/api/v1/audit.csv": {"manager"},
    "/api/v1/flags": {"senior"},
    "/api/v1/corrections.zip": {"manager"},
    "/login-settings": set(),
    "/api/v1/login-settings/groups": set(),
    "/settings": set(),
    "/users": set(),
    "/workers": set(),
    "/api/v1/workers": set(),
    "/api/v1/jobs/failed": set(),
}


@pytest.fixture
def study(clinic, admin):
    """Batch 1, photograph 1 and study 1, at the site `main`."""
    admin.upload({f"{NAME}.dcm": dicom(PatientName=NAME, PatientID=NAME)})
    clinic.analyse()


def private_routes(clinic):
    for rule in clinic.app.url_map.iter_rules():
        if rule.endpoint not in PUBLIC:
            for path in each_choice(re.sub(r"<id:\w+>", "1", rule.rule)):
                for method in rule.methods - {"HEAD", "OPTIONS"}:
                    yield method, path


def each_choice(path):
    choice = re.search(r"<any\((.*?)\):\w+>", path)
    if choice is None:
        yield path
    for word in re.findall(r"[\w.-]+", choice[1]) if choice else ():
        yield from each_choice(path.replace(choice[0], word))


def test_every_route_needs_a_login(clinic, study):
    visitor = clinic.visitor()
    for method, path in private_routes(clinic):
        answer = visitor.browser.open(path, method=method)
        if path.startswith(CALLS):
            assert answer.status_code == 401, path
        else:
            assert answer.location.startswith("/login"), path
    assert visitor.browser.get("/healthz").status_code == 200


def test_a_bad_token_is_refused_even_with_a_login(admin):
    for header in ("Bearer wrong", "Bearer", "Basic YTpi", ""):
        assert admin.browser.get("/api/v1/studies", headers={"Authorization": header}).status_code == 401


def test_no_change_is_taken_from_a_browser_without_its_csrf_token(clinic, admin, study):
    changes = [(method, path) for method, path in private_routes(clinic) if method != "GET"]
    for method, path in [*changes, ("POST", "/login")]:
        answer = admin.browser.open(path, method=method, json={})
        assert (answer.status_code, "out of date" in answer.text) == (400, True), path


def test_each_role_reads_only_its_own_pages(clinic, admin, study):
    for role in ("uploader", "grader", "senior", "manager"):
        person = clinic.user(role)
        for path, roles in READERS.items():
            assert person.browser.get(path).status_code == (200 if role in roles else 403), (role, path)
        assert person.api("POST", "batches", json={}).status_code == (201 if role == "uploader" else 403)
        assert person.browser.get("/", follow_redirects=True).status_code == 200
    assert {admin.browser.get(path).status_code for path in READERS} == {200}


def test_nothing_of_a_site_reaches_another(clinic, study):
    for role in ("uploader", "grader", "senior", "manager"):
        outsider = clinic.user(role, "north")
        headers = {"X-CSRFToken": outsider.csrf_token()}
        for method, path in private_routes(clinic):
            if path != "/logout":
                answer = outsider.browser.open(path, method=method, headers=headers)
                assert b"Quill" not in answer.data, (role, path)
                if re.search(r"/(batches|studies|photographs)/1", path):
                    assert answer.status_code in (400, 403, 404), (role, path)
    assert clinic.user("manager", "south").get("reports/programme")["studies"] == 0


def test_uploaders_and_graders_see_no_score(clinic, admin, study):
    def shows_a_score(person, path):
        return bool(
            re.search(
                r'"risk"|"disc"|vCDR|Suggests|(Low|Borderline|High): |<polygon', person.browser.get(path).text
            )
        )

    reads = [path for method, path in private_routes(clinic) if method == "GET"]
    for role in ("uploader", "grader", "senior"):
        person = clinic.user(role)
        texts = [path for path in reads if not path.endswith((".jpg", ".pdf"))]  # see test_study_report.py
        assert [path for path in texts if shows_a_score(person, path)] == []
    assert all(shows_a_score(admin, path) for path in ("/studies/1", "/batches/1", "/api/v1/studies/1"))


def test_names_stay_text_in_pages_and_out_of_the_audit_trail(clinic, admin, study):
    for path in ("/batches/1", "/studies", "/studies/1"):
        page = admin.page(path)
        assert "&lt;b&gt;Quill" in page
        assert NAME not in page
    assert [event.actor_id for event in clinic.rows(Event, kind="study_viewed", study_id=1)] == [
        admin.user.id
    ]
    assert "Quill" not in json.dumps([event.details for event in clinic.rows(Event)])


def test_pages_allow_no_inline_or_foreign_code(admin):
    policy = admin.browser.get("/upload").headers["Content-Security-Policy"]
    assert "default-src 'none'" in policy
    assert not re.search(r"unsafe|\*|http", policy)


def test_a_kept_picture_is_checked_again(clinic, admin, study):
    picture = admin.browser.get("/photographs/1/view.jpg")
    kept = {"If-None-Match": picture.headers["ETag"]}
    assert admin.browser.get("/photographs/1/view.jpg", headers=kept).status_code == 304
    assert (
        clinic.user("grader", "north").browser.get("/photographs/1/view.jpg", headers=kept).status_code == 404
    )


def test_a_list_takes_as_many_queries_for_many_rows_as_for_one(clinic, admin, study):
    queries = []
    sa.event.listen(clinic.database.engine, "before_cursor_execute", lambda *call: queries.append(call[2]))

    def cost(batch_id):
        queries.clear()
        for path in ("/studies", "/batches", f"/batches/{batch_id}"):
            admin.page(path)
        return len(queries)

    one = cost(1)
    batch_id = admin.upload({f"{number}.jpg": fundus(number=number) for number in range(5)})
    clinic.analyse()
    assert cost(batch_id) == one


def test_the_api_is_described_and_its_errors_have_one_shape(clinic, admin):
    described = clinic.visitor().browser.get("/api/v1/openapi.json").json["paths"]
    calls = {rule.rule for rule in clinic.app.url_map.iter_rules() if rule.rule.startswith("/api/")}
    assert set(described) == {re.sub(r"<[^>]*:(\w+)>", r"{\1}", call) for call in calls} - {
        "/api/v1/openapi.json"
    }
    for answer, status, code in [
        (admin.api("GET", "nothing"), 404, "not_found"),
        (admin.api("GET", f"studies/{10**30}"), 404, "not_found"),
        (admin.api("GET", "studies/1"), 404, "not_found"),
        (admin.api("GET", "studies?limit=0"), 422, "invalid"),
        (clinic.visitor().api("GET", "studies"), 401, "unauthenticated"),
        (admin.browser.post("/api/v1/batches", json={}), 400, "stale_page"),
    ]:
        assert set(answer.json) == {"code", "message", "detail"}
        assert (answer.status_code, answer.json["code"]) == (status, code)
