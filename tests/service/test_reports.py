"""Reports of small programmes that go through the real upload and grading."""

import hashlib
import io
from datetime import timedelta

import pytest
from axe_playwright_python.sync_playwright import Axe

from rimscreen.audit.tables import Event
from rimscreen.core.database import now
from rimscreen.grading import rounds
from rimscreen.records.tables.grading import Grading
from rimscreen.records.tables.studies import Photograph
from rimscreen.reports.issuing import key_of
from tests.service.clinic import embedded
from tests.service.grading import Team, add_late_photograph, add_study, eyes, grade, post, set_rules, take
from tests.service.photographs import blank, dicom, zipped
from tests.service.reporting import by_name, figures, findings, pdf_of, rows_in, table, words_in
from tests.service.simulation import simulate

KINDS = ("programme", "graders", "model")


def test_the_flow_adds_up_from_real_uploads(clinic, admin):
    set_rules(clinic, name="single")
    visits = {f"{n}{eye}.dcm": dicom(eye, PatientID=f"p{n}") for n in range(3) for eye in "RL"}
    clash = dicom("R", PatientID="p0", StudyDate="20250101", ImageLaterality="B")
    others = {
        "dark.jpg": blank(),
        "notes.txt": b"words",
        "both.dcm": clash,
        "z.zip": zipped({"Thumbs.db": b"x"}),
    }
    batch_id = admin.upload(visits | others | {"again.dcm": visits["0R.dcm"]})
    clinic.analyse()
    lines = admin.receipt(batch_id)
    grader = clinic.user("grader")
    for verdict in ("refer", "no_refer"):
        grade(grader, verdict)
    admin.upload({"late.dcm": dicom(PatientID="p9")})

    report = admin.get("reports/programme")
    files = {name: cells["files"] for name, cells in by_name(report, "files").items()}
    statuses = [line["status"] for line in lines.values()]
    assert files["All files received"] == len(lines) + 1
    assert [files[name] for name in ("Duplicates", "Not photographs", "Refused", "Held for a manager")] == [
        statuses.count(status) for status in ("duplicate", "skipped", "refused", "held")
    ]
    assert (files["Scored"], files["No disc to measure"], files["Not yet analysed"]) == (6, 1, 1)
    assert (report["photographs"], report["analyses"], report["studies"]) == (8, 7, 5)
    studies = {
        name: cells["studies"] for name, cells in by_name(report, "outcomes").items() if cells["studies"]
    }
    assert studies.pop("No referral", 0) + studies.pop("Ungradable", 0) == 1
    assert studies == {"Refer": 1, "Waiting for a grade": 2, "Being analysed": 1, "All studies": 5}
    assert figures(report)["refer_rate"]["too_few"]
    # The unidentified study has no visit date, so it counts today.
    assert admin.get("reports/programme?first_date=2024-03-01&last_date=2024-03-01")["studies"] == 4
    assert admin.get(f"reports/programme?first_date={now().date()}")["studies"] == 1


@pytest.fixture
def graded(clinic, monkeypatch):
    """Four studies under double grading, with a quarter of the normal ones sampled."""
    team, manager = Team(clinic), clinic.user("manager")
    set_rules(clinic, sample_rate=0.25)

    def study(score, sampled, *grades, impression="no_refer"):
        monkeypatch.setattr(rounds.chance, "random", lambda: 0.1 if sampled else 0.9)
        add_study(clinic, score)
        for person, verdict in zip((team.first, team.second, team.senior), grades, strict=False):
            if person is team.first:
                post(person, take(person), "impression", eyes=eyes(impression))
            grade(person, verdict)

    study("high", False, "refer", "refer")  # the model changed the first grader's mind
    study("high", False, "no_refer", "no_refer")
    study("middling", True, "no_refer", "refer", "refer")  # a miss, which stands for four
    study("low", False, "no_refer")
    return manager


def test_the_graders_report_is_what_a_hand_calculation_gives(graded):
    report = graded.get("reports/graders")
    volume = by_name(report, "volume")
    assert [volume[name]["grades"] for name in ("first", "second", "senior", "All graders")] == [4, 3, 1, 8]
    assert [list(row.values())[1:3] for row in table(report, "read_twice")[:2]] == [[4, 1], [0, 1]]
    assert [list(row.values())[1:3] for row in table(report, "weighted")[:2]] == [[7, 4], [0, 1]]
    by_chance = (11 * 7 + 1 * 5) / 144
    assert figures(report)["kappa"]["value"] == pytest.approx((8 / 12 - by_chance) / (1 - by_chance))
    agreed = by_name(report, "with_outcome")
    assert [agreed[name]["referred"]["value"] for name in ("first", "second")] == [0.2, 1]
    assert agreed["first"]["referred"]["too_few"] and not findings(report)
    misses = by_name(report, "misses")["first"]
    assert (misses["sampled"], misses["misses"], misses["unsampled"]) == (1, 1, 1)
    changed = by_name(report, "changed")
    assert (changed["first"]["eyes"], changed["first"]["to_refer"], "second" in changed) == (8, 1, False)
    assert "sensitivity" not in str([section["tables"] for section in report["sections"]]).lower()


def test_the_model_report_is_what_a_hand_calculation_gives(graded):
    report = graded.get("reports/model")
    (row,) = table(report, "outcome")
    assert (row["version"], row["camera"], row["eyes"], row["referred"]) == ("chosen", "(not stated)", 6, 2)
    assert (row["sensitivity"]["value"], row["specificity"]["value"]) == pytest.approx((1 / 5, 6 / 7))
    assert row["area"]["value"] == pytest.approx((6.5 + 4 * 6) / (5 * 7))
    (row,) = table(report, "impressions")
    assert (row["eyes"], row["sensitivity"], row["specificity"]["value"]) == (8, None, 6 / 8)
    thresholds = by_name(report, "thresholds_chosen")
    found = {
        name: (cells["suggested"], round(cells["missed"]["value"], 6)) for name, cells in thresholds.items()
    }
    assert (found["2%"], found["5%"], found["As it was set"]) == ((3, 0), (2, 4), (2, 4))
    assert graded.get("reports/model?camera=(not stated)")["sections"] == report["sections"]


def test_a_look_back_corrects_the_models_reference_but_keeps_each_studys_weight(clinic, graded):
    before = graded.get("reports/programme")
    graded.post("look-backs", grader="second")
    readers = [clinic.user("grader", name=name) for name in ("third", "fourth")]
    for person in readers:
        while review := take(person):
            post(person, review, "grade", eyes=eyes("refer"))  # one of the three had been passed
    (row,) = table(graded.get("reports/model"), "outcome")
    assert (row["referred"], row["sensitivity"]["value"]) == (3, pytest.approx(2 / 6))
    after = graded.get("reports/programme")
    assert (table(after, "turnaround"), after["outcomes"]["refer"]) == (table(before, "turnaround"), 3)


@embedded
def test_an_assisted_impression_judges_neither_model_nor_change_of_mind(clinic, admin):
    set_rules(clinic, name="single", model_first=True)
    add_study(clinic, "high")
    grader = clinic.user("grader")
    post(grader, take(grader), "impression", eyes=eyes())
    grade(grader, "refer")
    assert not admin.get("reports/model")["sections"][1]["tables"]
    assert not admin.get("reports/graders")["sections"][-1]["tables"]


def test_a_study_is_timed_to_its_first_outcome_and_an_overdue_one_counts(clinic, admin):
    set_rules(clinic, name="single")
    first = add_study(clinic)
    grade(clinic.user("grader"))
    add_late_photograph(clinic, first)
    add_study(clinic)
    with clinic.database.write() as db:
        for grading in db.query(Grading).filter_by(waits=True):
            grading.due_at = now() - timedelta(hours=1)
    add_study(clinic)
    report = admin.get("reports/programme")
    row = by_name(report, "turnaround")["main"]
    assert [row[key] for key in ("in_time", "late", "overdue", "not_due")] == [1, 0, 1, 1]
    assert row["share"]["value"] == 0.5
    assert findings(report) == ["2 studies are past the deadline for grading."]


@embedded
def test_a_report_gives_away_no_score_of_a_study_that_waits(clinic, admin):
    add_study(clinic, "high")
    report = admin.get("reports/model")
    assert [one["key"] for section in report["sections"] for one in section["tables"]] == ["drift"]
    assert table(report, "drift")[0]["risk"] is None
    assert not any(section["charts"] for section in report["sections"])


def test_an_empty_programme_has_every_report_in_every_format(admin):
    for kind in KINDS:
        assert admin.get(f"reports/{kind}")["sections"] == []
        assert "Nothing to report" in admin.page(f"/reports/{kind}?first_date=&site=&camera=")
        assert "nothing to report" in words_in(pdf_of(admin.api("GET", f"reports/{kind}.pdf")))
        assert rows_in(admin.api("GET", f"reports/{kind}.csv"))[0][0] == f"{kind.capitalize()} report"


def test_a_bad_filter_is_refused(clinic, admin):
    manager = clinic.user("manager", "north")
    for query, status in {
        "site=main": 404,
        "sight=north": 422,
        "first_date=soon": 422,
        "first_date=2025-01-02&last_date=2025-01-01": 400,
        "first_date=0001-01-01&last_date=9999-12-31": 200,
        "camera=%00": 200,
    }.items():
        assert manager.api("GET", f"reports/programme?{query}").status_code == status, query


@embedded
@pytest.mark.parametrize("name", ["=1+1", "<b>x", "жуков 王小明 䶮"])
def test_names_stay_text_in_every_page_csv_and_pdf(clinic, admin, name):
    simulate(clinic.database, studies=300, days=20)
    with clinic.database.write() as db:
        connection = db.connection()
        connection.exec_driver_sql("UPDATE sites SET name = ? WHERE name = 'north'", (name,))
        connection.exec_driver_sql("UPDATE users SET name = ? WHERE name = 'grader-1'", (name,))
    clinic.set(Photograph, camera=name)
    for kind in KINDS:
        page = admin.page(f"/reports/{kind}")
        assert name.replace("<", "&lt;").replace(">", "&gt;") in page and "<b>" not in page
        cells = [cell for row in rows_in(admin.api("GET", f"reports/{kind}.csv")) for cell in row]
        assert (f"'{name}" if name[0] == "=" else name) in cells
        assert not any(cell.startswith(("=", "+", "@")) for cell in cells)
        assert words_in(pdf_of(admin.api("GET", f"reports/{kind}.pdf"))).count(name) > 1


def test_an_issued_report_is_kept_as_issued(clinic, graded):
    issued = graded.post("reports/programme/issue")
    path = f"reports/issued/{issued['id']}"
    before = {form: graded.api("GET", f"{path}.{form}").data for form in ("pdf", "csv", "json")}
    assert {form: hashlib.sha256(data).hexdigest() for form, data in before.items()} == issued["sha256"]
    assert "Issued by manager-main" in words_in(pdf_of(graded.api("GET", f"{path}.pdf")))

    add_study(clinic)
    assert (graded.get("reports/programme")["studies"], graded.get(f"{path}.json")["studies"]) == (5, 4)
    assert {form: graded.api("GET", f"{path}.{form}").data for form in before} == before
    assert graded.get("reports/issued")["reports"] == [issued]
    assert "Issued by manager-main" in graded.page(f"/{path}")
    assert clinic.rows(Event, kind="report_issued")[0].details["digests"] == issued["sha256"]
    assert clinic.rows(Event, kind="report_viewed")

    outsider = clinic.user("manager", "north")
    assert (outsider.get("reports/issued")["reports"], outsider.api("GET", f"{path}.pdf").status_code) == (
        [],
        404,
    )
    of_both_sites = clinic.user("admin").post("reports/graders/issue")["id"]
    assert graded.api("GET", f"reports/issued/{of_both_sites}.pdf").status_code == 404

    clinic.programme.objects.put(key_of(issued["sha256"]["csv"]), io.BytesIO(b"changed"))
    assert graded.api("GET", f"{path}.csv").status_code == 409


@embedded
def test_a_manager_filters_issues_and_exports_in_the_browser(clinic, admin, installation, page):
    simulate(clinic.database, studies=1500, days=200)
    installation.serve()
    cookie = admin.browser.get_cookie("rimscreen")
    page.context.add_cookies([{"name": cookie.key, "value": cookie.value, "url": installation.url}])

    def is_accessible():
        found = Axe().run(page)
        assert not found.violations_count, found.generate_report()

    page.goto(f"{installation.url}/reports")
    is_accessible()
    page.get_by_label("Camera").select_option("Heron X2")
    page.get_by_role("button", name="Show").click()
    for tab in ("Graders", "Model"):
        page.get_by_role("link", name=tab, exact=True).click()
        page.get_by_role("heading", name=f"{tab} report").wait_for()
        assert page.get_by_label("Camera", exact=False).first.input_value() == "Heron X2"
        is_accessible()
    page.get_by_role("button", name="Issue this report").click()
    page.get_by_text("Issued by admin-main").wait_for()
    assert admin.get("reports/issued")["reports"][0]["scope"][-1] == "Camera Heron X2"

    page.get_by_role("link", name="Research export").click()
    page.get_by_role("button", name="Export").click()
    with page.expect_download() as download:  # which a worker writes, while the page keeps itself up to date
        page.get_by_role("link", name="Download CSV").click()
    assert len(download.value.path().read_text().splitlines()) > 2800
    is_accessible()
