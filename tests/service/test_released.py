"""What the first release stored opens whole. `released/answers.json` is what that release said of it."""

import copy
import io
import json
import lzma
import zipfile
from collections import Counter
from pathlib import Path
from types import SimpleNamespace

import psycopg
import pytest
import requests

from rimscreen.core.programme import Programme
from rimscreen.core.settings import Settings
from rimscreen.records import publishing
from tests.service.clinic import Clinic, Person
from tests.service.released import answers
from tests.service.servers import PATIENCE, Installation, eventually

FROZEN = Path(__file__).with_name("released")
RECORD = json.loads((FROZEN / "answers.json").read_text(encoding="utf-8"))
THEN, CASES, OTHERS = RECORD["answers"], RECORD["cases"], RECORD["others"]
# The release's own answers were wrong after these two steps, so what was true just before is kept too.
BEFORE_RESCORE, BEFORE_LOOK_BACK = RECORD["before_rescore"], RECORD["before_look_back"]


def unpack(name, folder):
    zipfile.ZipFile(io.BytesIO(lzma.decompress((FROZEN / f"{name}.zip.xz").read_bytes()))).extractall(folder)
    return folder


def load_dump(folder, programme, url):
    with psycopg.connect(url) as connection:
        connection.execute((folder / "dump.sql").read_bytes())
    programme.objects.prepare()
    for path in filter(Path.is_file, (folder / "objects").rglob("*")):
        programme.objects.put(path.relative_to(folder / "objects").as_posix(), io.BytesIO(path.read_bytes()))


@pytest.fixture(
    scope="module", params=["folder-embedded", "postgresql-scale", "backup-embedded", "backup-scale"]
)
def opened(request, tmp_path_factory):
    """Asked before any sweeper or worker runs, since they move the waiting work on."""
    source, stack = request.param.split("-")
    folder = tmp_path_factory.mktemp("released")
    urls = request.getfixturevalue("services").new_installation() if stack == "scale" else {}
    settings = {"data": folder / "data"} | urls
    files = unpack(source, folder / ("data" if source == "folder" else source))
    programme, installation = Programme(Settings(**settings)), Installation(settings, folder)
    if source == "postgresql":
        load_dump(files, programme, urls["database_url"])
    installation.run(*(["restore", files] if source == "backup" else ["migrate"]))
    verified = installation.run("audit", "verify", check=False)

    app = Clinic(programme, None).app
    people = {name: Person(app, token=token) for name, token in RECORD["tokens"].items()}
    manager = people["manager"]
    manager.submit("/login", name="manager", password=RECORD["password_of_manager"])
    yield SimpleNamespace(
        source=source,
        database=programme.database,
        installation=installation,
        verified=verified,
        people=people,
        manager=manager,
        now=answers.ask(manager, THEN["lists"]),
        files=RECORD["files"]["scale" if source == "postgresql" else "embedded"],
    )
    programme.database.engine.dispose()


def cut_to(then, now):
    """`now`, without the fields that later releases have added."""
    if isinstance(then, dict) and isinstance(now, dict):
        return {key: cut_to(then[key], now[key]) for key in then if key in now}
    if isinstance(then, list) and isinstance(now, list) and len(then) == len(now):
        return list(map(cut_to, then, now))
    if isinstance(then, float) and now == pytest.approx(then):  # processors differ in the last digits
        return then
    return now


def assert_same(then, now):
    assert now.keys() == then.keys()
    for key in then:
        assert cut_to(then[key], now[key]) == then[key], key


def without(keys, views):
    return {key: view for key, view in views.items() if key not in keys}


def test_the_audit_trail_verifies(opened):
    assert opened.verified.returncode == 0, opened.verified.stderr


def test_outcomes_grades_and_figures_are_the_same(opened):
    then, now = copy.deepcopy([THEN["studies"], opened.now["studies"]])
    for studies in (then, now):
        for number in BEFORE_RESCORE:
            del studies[number]["eyes"]
        for number in BEFORE_LOOK_BACK["studies"]:
            del studies[number]["outcome"]
        # The release wrote no decision for a referral that came with a photograph, so one may be added.
        del studies[str(CASES["refer_moved_to"])]["decisions"][1:]
    assert_same(then, now)


@pytest.mark.parametrize("part", ["patients", "pictures", "receipts", "dismissed", "look_backs"])
def test_the_records_are_the_same(opened, part):
    assert_same(THEN[part], opened.now[part])


def test_old_results_can_be_read_over_fhir(opened):
    publishing.sweep(opened.database)
    reports = opened.manager.browser.get("/fhir/DiagnosticReport?_count=500").json["entry"]
    decided = [
        one["outcome"]
        for one in opened.now["studies"].values()
        if one["stage"] == "closed" and one["patient"]
    ]
    told = [one["resource"]["conclusionCode"][0]["coding"][0]["code"] for one in reports]
    assert decided
    assert Counter(told) >= Counter(decided)


def test_nobody_is_merged(opened):
    now = opened.now
    twins = [str(number) for case, number in CASES.items() if case.startswith(("twin_", "same_id_"))]
    assert len({now["studies"][number]["patient"]["id"] for number in twins}) == len(twins) == 8
    assert now["changes"] == THEN["changes"]


def test_those_who_were_merged_still_lead_to_the_patient_who_was_kept(opened):
    kept = {opened.manager.get(f"patients/{one}")["patient"]["id"] for one in OTHERS["merged_patients"]}
    assert kept == {OTHERS["merged_patients"][-1]}


def test_an_erased_patient_stays_erased(opened):
    assert opened.manager.api("GET", f"studies/{CASES['erased']}").status_code == 404
    assert opened.manager.post("studies/search", patient="ERASE-ME")["studies"] == []


def test_referrals_and_recalls_are_at_the_same_steps(opened):
    # Of these, only the steps: one was withdrawn after it was sent, and the rest are in the look-back.
    unsettled = [str(CASES["referral_withdrawn_after_sending"]), *BEFORE_LOOK_BACK["studies"]]
    then, now = THEN["follow_ups"], opened.now["follow_ups"]
    assert_same(without(unsettled, then), without(unsettled, now))
    for number in unsettled:
        assert then[number]["steps"] == now[number]["steps"][: len(then[number]["steps"])]


@pytest.mark.parametrize("name", THEN["lists"])
def test_each_failsafe_list_holds_the_same(opened, name):
    hidden = BEFORE_LOOK_BACK["studies"] if name in answers.FOLLOW_UP_LISTS else {}
    then, now = (
        [row for row in said["lists"][name] if str(row["study_id"]) not in hidden]
        for said in (THEN, opened.now)
    )
    assert now == then


def test_the_programme_report_counts_the_same(opened):
    assert without(["outcomes"], opened.now["programme"]) == without(["outcomes"], THEN["programme"])
    assert opened.now["programme"]["outcomes"] in (
        THEN["programme"]["outcomes"],
        BEFORE_LOOK_BACK["outcomes"],
    )


def test_an_issued_report_is_the_same_to_the_byte(opened):
    assert answers.issued(opened.manager) == without(["export"], opened.files)


def test_a_manager_still_has_only_their_own_sites(opened):
    seen = {str(one["id"]) for one in answers.rows(opened.people["north-manager"], "studies")}
    assert seen == {number for number, study in THEN["studies"].items() if study["site"] == "north"}


def test_every_study_can_be_shown_and_printed(opened):
    for number in THEN["studies"]:
        opened.manager.page(f"/studies/{number}")
    for case in ("corrected_outlines", "rescored_refer", "refer_moved_to", "look_back_recall", "dicom"):
        assert opened.manager.api("GET", f"studies/{CASES[case]}/report.pdf").data.startswith(b"%PDF")


def test_returning_patients_wait_to_have_their_visits_compared(opened):
    found = [opened.manager.get(f"studies/{study_id}/comparisons") for study_id in THEN["studies"]]
    assert {one["state"] for answer in found for one in answer["comparisons"]} - {"no_disc"} == {"pending"}


def test_a_rescored_study_has_the_figures_that_were_decided_on(opened):
    assert_same(BEFORE_RESCORE, {number: opened.now["studies"][number]["eyes"] for number in BEFORE_RESCORE})


def test_a_look_back_hides_no_outcome_referral_or_recall(opened):
    now = opened.now
    for number, before in BEFORE_LOOK_BACK["studies"].items():
        assert now["studies"][number]["outcome"] == before["outcome"]
        assert now["follow_ups"][number] == before["follow_up"]
    assert {name: now["lists"][name] for name in answers.FOLLOW_UP_LISTS} == BEFORE_LOOK_BACK["lists"]
    assert now["programme"]["outcomes"] == BEFORE_LOOK_BACK["outcomes"]


def test_the_waiting_work_can_be_finished(opened):
    def call(name, method, path, **body):
        answer = requests.request(
            method,
            f"{opened.installation.url}/api/v1/{path}",
            headers={"Authorization": f"Bearer {RECORD['tokens'][name]}"},
            json=body if method == "POST" else None,
            timeout=PATIENCE,
        )
        assert answer.ok, answer.text
        return answer.json() if answer.content else None

    def get(path):
        return call("manager", "GET", path)

    def waiting(*names):
        return [row for name in names for row in get(f"failsafe/{name}")["rows"]]

    def refer_all():
        for name in ("first", "second", "third", "senior", "other-senior"):
            while review := call(name, "POST", "reviews/next"):
                eyes = {"R": {"grade": "refer"}, "L": {"grade": "no_refer"}}
                call(name, "POST", f"reviews/{review['id']}/grade", eyes=eyes)
        return not get(f"look-backs/{OTHERS['look_back_in_progress']}")["held_back"] and not waiting(
            "grading", "arbitration", "stranded"
        )

    with opened.installation as installation:
        installation.serve()
        assert call("first", "POST", "reviews/next")["id"] == OTHERS["review_leased"]
        assert call("admin", "POST", "jobs/retry")["jobs"] == 2
        call("manager", "POST", f"batches/{RECORD['batches']['analysis_cancelled']}/retry")
        (held,) = (one for one in get("held")["held"] if one["file"] == "held.jpg")
        call("manager", "POST", f"held/{held['id']}/accept", patient_id="H1", visit_date="2024-03-01")
        eventually(lambda: all(batch["finished"] for batch in get("batches?limit=1000")["batches"]))
        assert not waiting("analysing", "failed", "held")
        eventually(refer_all)

        studies = {str(one["id"]): one for one in get("studies?limit=1000")["studies"]}
        assert [number for number, study in studies.items() if not study["outcome"]] == []
        for number, then in THEN["studies"].items():
            if then["stage"] == "closed" and int(number) != CASES["look_back_held_back"]:
                assert studies[number]["outcome"] == then["outcome"], number
            else:
                assert studies[number]["outcome"] == "refer", number
        for case in ("analysis_waiting", "analysis_running", "analysis_failed", "analysis_cancelled"):
            assert [eye[0]["status"] for eye in studies[str(CASES[case])]["eyes"].values()] == ["scored"] * 2

        call("manager", "POST", f"studies/{CASES['referral_sent']}/referral", step="attended")
        call("manager", "POST", f"studies/{CASES['referral_unsent']}/referral", step="sent")
        call("manager", "POST", f"studies/{CASES['recall_booked']}/recall", step="closed", reason="declined")
        assert {row["study_id"] for row in waiting("sent", "booked")} & {
            CASES[case] for case in ("referral_sent", "referral_unsent", "recall_booked")
        } == {CASES["referral_unsent"]}

        if opened.source != "backup":  # which holds no export's file
            eventually(lambda: get(f"exports/{OTHERS['export_waiting']}")["state"] == "done")
            done = opened.manager.api("GET", f"exports/{OTHERS['export_done']}.csv")
            assert answers.digest(done.data) == opened.files["export"]
    installation.run("audit", "verify")


def test_a_flag_gains_the_eyes_of_its_grade(opened):
    studies = [opened.manager.get(f"studies/{key}") for key, one in THEN["studies"].items() if one["flags"]]
    graded = [(study, flag) for study in studies for flag in study["flags"] if not flag["late"]]
    assert graded
    for study, flag in graded:
        own = [one["eyes"] for one in study["grades"] if one["grader"] == flag["grader"]]
        verdicts = [{eye: entry["grade"] for eye, entry in eyes.items()} for eyes in own]
        assert {one["eye"]: one["grade"] for one in flag["eyes"]} in verdicts
