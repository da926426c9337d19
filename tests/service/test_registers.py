"""One person stays one patient, and two stay two, within a site and across sites."""

from concurrent.futures import ThreadPoolExecutor
from datetime import date
from threading import Barrier

import pytest
import sqlalchemy as sa

from rimscreen.accounts import actions
from rimscreen.accounts.tables import Site
from rimscreen.audit.tables import Event
from rimscreen.intake import tags
from rimscreen.records import register
from rimscreen.records.people import Person, fill_in
from rimscreen.records.tables.patients import Patient
from rimscreen.records.tables.studies import Photograph, Study
from rimscreen.serving.sweeper import steps
from rimscreen.settling import joining
from tests.service.browsing import Form
from tests.service.clinic import embedded
from tests.service.grading import add_photographs, grade, set_rules, take
from tests.service.photographs import dicom, fundus, zipped

DAY, SOON, LATER = "2024-03-01", "2024-03-15", "2024-09-01"


def add_site(clinic, name, register_of=None):
    with clinic.database.write() as db:
        actions.add_site(db, "command_line", name, register_of)


def visit(clinic, identifier, day=DAY, site="main", right="low", left="low", **said):
    """A visit that is analysed already. Returns its patient's number."""
    with clinic.database.write() as db:
        site_id = db.scalar(sa.select(Site.id).filter_by(name=site))
        known = register.patients_called(db, site_id, identifier)
        patient = known[0] if known else Patient(site_id=site_id, identifier=identifier)
        fill_in(patient, Person(**said))
        add_photographs(
            db, register.study_for(db, site_id, patient, date.fromisoformat(day)), R=right, L=left
        )
    return patient.id


def visits(person, **search):
    """Each study's patient, site, day and photographs."""
    return sorted(
        (
            study["patient"] and study["patient"]["identifier"],
            study["site"],
            study["visit_date"],
            sorted(one["id"] for eye in (*study["eyes"].values(), study["unknown_eye"]) for one in eye),
        )
        for study in person.post("studies/search", **search)["studies"]
    )


def statuses(person, files, **fields):
    return [line["status"] for line in person.receipt(person.upload(files, **fields)).values()]


def refusal(person, path, **body):
    answer = person.api("POST", path, json=body)
    return answer.status_code, answer.json["code"]


def waiting(person, name):
    return person.get(f"failsafe/{name}")["count"]


@pytest.fixture
def manager(clinic, admin):
    return clinic.user("manager")


@pytest.fixture
def north(clinic, admin):
    """A manager at a site that shares the register of `main`."""
    add_site(clinic, "north", "main")
    return clinic.user("manager", "north")


def test_an_issuer_splits_no_patient_and_two_issuers_disagree(clinic, admin):
    admin.upload({"l.jpg": fundus("L")}, patient_id="007", visit_date=DAY)
    admin.upload({"r.dcm": dicom("R", IssuerOfPatientID="Hospital")})
    admin.upload({"l2.jpg": fundus("L", 2)}, patient_id="007", visit_date=DAY)
    assert visits(admin) == [("007", "main", DAY, [1, 2, 3])]

    other = {"IssuerOfPatientID": "Elsewhere", "StudyDate": "20240901"}
    assert statuses(admin, {"other.dcm": dicom(**other)}) == ["held"]
    (held,) = admin.get("held")["held"]
    assert ("another issuer" in held["reason"], held["known"]["issuer"]) == (True, "Hospital")
    place = {"patient_id": "007", "visit_date": LATER}
    assert refusal(admin, f"held/{held['id']}/accept", **place, issuer="Elsewhere") == (409, "disagreement")

    admin.post(f"held/{held['id']}/accept", **place, another_person=True)
    assert statuses(admin, {"a.dcm": dicom("R", **other), "b.jpg": fundus("R", 3)}, **place) == [
        "accepted",
        "held",
    ]
    assert [len(admin.get(f"patients/{number}")["studies"]) for number in (1, 2)] == [1, 1]
    assert admin.get("twins")["twins"] == []


def test_letter_case_and_spacing_make_no_second_patient(clinic, admin):
    admin.upload({"a.jpg": fundus()}, patient_id="J2C", visit_date=DAY)
    admin.upload({"b.jpg": fundus(number=1)}, patient_id="j2c", visit_date=DAY)
    listed = f"file,patient_id,date\nc.dcm,j 2c,{DAY}\n"
    admin.upload({"manifest.csv": listed, "c.dcm": dicom(PatientID="J2 C")})
    assert visits(admin, patient="j2 c") == [("J2C", "main", DAY, [1, 2, 3])]


def test_a_dicom_name_agrees_with_a_list_in_either_script_or_without_its_title(clinic, admin):
    rows = {"1": "山田 太郎", "2": "Hans Müller", "3": "Eva Müller"}
    tagged = {"1": "Yamada^Tarou=山田^太郎", "2": "Müller^Hans^^Dr.", "3": "Müller^Hans^^Dr."}
    listed = "file,patient_id,date,name\n" + "".join(
        f"{n}.dcm,{n},{DAY},{name}\n" for n, name in rows.items()
    )
    files = {f"{n}.dcm": dicom(PatientID=n, PatientName=name) for n, name in tagged.items()}
    assert statuses(admin, {"manifest.csv": listed} | files)[1:] == ["accepted", "accepted", "held"]

    pictures = {f"{n}.jpg": fundus(number=n) for n in "12"}
    assert (
        statuses(admin, {"manifest.csv": listed.replace(".dcm", ".jpg")} | pictures)[1:] == ["accepted"] * 2
    )


@pytest.mark.parametrize("day", [DAY, SOON])
def test_a_retake_at_another_clinic_completes_the_first_study(clinic, admin, manager, north, day):
    set_rules(clinic, name="single")
    grader = clinic.user("grader")
    visit(clinic, "A1", left=None)
    grade(grader, left=None)
    assert waiting(manager, "recalls") == 1

    visit(clinic, "a1", day, "north", right=None)

    assert visits(admin) == [("A1", "main", DAY, [1, 2])]
    assert grader.browser.get("/photographs/2/thumbnail.jpg", headers=cached(clinic, 2)).status_code == 304
    assert take(clinic.user("grader", "north")) is None
    grade(grader)
    assert (waiting(admin, "recalls"), north.get("studies/1")["outcome"]) == (0, "no_refer")
    manager.post("photographs/2/move", patient_id="A1", visit_date=DAY, eye="R")
    assert visits(admin) == [("A1", "main", DAY, [1, 2])]


def cached(clinic, photograph_id):
    return {"If-None-Match": f'"{clinic.rows(Photograph, id=photograph_id)[0].sha256}"'}


def test_users_read_their_own_patients_visits_elsewhere_and_change_none(clinic, admin, manager, north):
    add_site(clinic, "apart")
    shared, stranger = visit(clinic, "A"), visit(clinic, "B")
    visit(clinic, "A", LATER, "north")
    namesake = visit(clinic, "A", LATER, "apart")
    grader, senior = clinic.user("grader", "north"), clinic.user("senior", "north")

    assert [study["site"] for study in north.get(f"patients/{shared}")["studies"]] == ["main", "north"]
    assert [one[1] for one in visits(north)] == ["north"]
    assert [one[1] for one in visits(north, patient="a")] == ["main", "north"]
    review = take(grader)
    assert [one["visit_date"] for one in grader.get(f"reviews/{review['id']}")["earlier"]] == [DAY]
    assert "risk" not in str(grader.get("studies/1"))
    assert north.browser.get("/photographs/1/view.jpg", headers=cached(clinic, 1)).status_code == 304
    page = north.page("/studies/1")
    assert ("/photographs/1/move" in page, "/photographs/5/move" in north.page("/studies/3")) == (False, True)
    for path in (f"patients/{stranger}", f"patients/{namesake}", "studies/2", "studies/4"):
        assert north.api("GET", path).status_code == 404, path
    assert north.browser.get("/photographs/3/view.jpg").status_code == 404
    for person, path, body in [
        (north, "photographs/1/move", {"patient_id": None}),
        (north, "photographs/1/mistakes", {"kind": "eye"}),
        (north, "studies/1/absent-eye", {"eye": "L"}),
        (senior, "studies/1/put-first", {}),
    ]:
        assert refusal(person, path, **body)[0] == 404, path

    north.post(f"patients/{shared}", name="Ann Lee")
    for person in (manager, north):
        assert "patient_edited" in [one["kind"] for one in person.post("audit/search", patient="a")["events"]]
    assert "manager-north" in [
        one["actor"] for one in manager.get("audit?study_id=1&kind=study_viewed")["events"]
    ]
    assert north.post("audit/search", patient="B")["events"] == []


def test_the_same_bytes_at_two_sites_of_a_register(clinic, admin, north):
    add_site(clinic, "apart")
    sent = {"a.jpg": fundus()}
    admin.upload(sent, patient_id="A", visit_date=DAY)
    for site, patient, status in [
        ("north", "a", "duplicate"),
        ("north", "B", "held"),
        ("apart", "B", "accepted"),
    ]:
        assert statuses(admin, sent, site=site, patient_id=patient, visit_date=DAY) == [status]

    (held,) = north.get("held")["held"]
    assert ("at another site, for another patient" in held["reason"], held["original"]) == (True, None)
    north.post(f"held/{held['id']}/accept", patient_id="B", visit_date=DAY)
    assert visits(admin) == [("A", "main", DAY, [1]), ("B", "apart", DAY, [2]), ("B", "north", DAY, [3])]


def test_two_sites_that_send_one_new_patient_at_once_add_one(clinic, admin, north):
    senders = [clinic.user("uploader", site) for site in ("main", "north")]
    batches, barrier = [one.open_batch(pattern="{patient}", visit_date=DAY) for one in senders], Barrier(2)

    def send(side):
        for number in range(8):
            barrier.wait()
            senders[side].send(batches[side], f"p{number}.jpg", fundus(number=f"{side}{number}"))

    with ThreadPoolExecutor(2) as pool:
        list(pool.map(send, range(2)))
    assert (len(clinic.rows(Patient)), len(clinic.rows(Study))) == (8, 16)


def test_a_site_moves_into_a_register_after_a_preview(clinic, admin, manager, monkeypatch):
    add_site(clinic, "north")
    set_rules(clinic, name="single")
    for identifier, here, there in [
        ("A", "Ann Lee", "LEE ann"),
        ("B", None, "Bo Kim"),
        ("C", "Cy Ito", "Di Roy"),
    ]:
        visit(clinic, identifier, name=here)
        visit(clinic, identifier.lower(), LATER, "north", name=there)
    visit(clinic, "D", site="north")
    grade(clinic.user("grader"), right="refer")
    asked = {"site": "north", "register_of": "main"}

    preview = admin.post("registers/join/preview", **asked)
    assert [preview[key] for key in ("patients", "agree", "unchecked", "disagree")] == [4, 1, 1, 1]
    assert refusal(manager, "registers/join", **asked)[0] == 403
    form = Form(admin, "/registers?site=north&register_of=main", "/registers")
    visit(clinic, "d")
    assert "out of date" in form.send().text

    monkeypatch.setattr(joining, "SECONDS_OF_MERGING", 0)
    assert "3 pairs" in Form(admin, "/registers?site=north&register_of=main", "/registers").send().text
    assert statuses(admin, {"a.jpg": fundus()}, patient_id="A", visit_date=SOON) == ["held"]
    monkeypatch.setattr(joining, "SECONDS_OF_MERGING", 60)
    joining.sweep(clinic.programme)

    assert [one[0] for one in visits(admin)] == ["A", "A", "B", "B", "C", "D", "D", "c"]
    assert {study.round_number for study in clinic.rows(Study)} == {1}
    assert (waiting(manager, "referrals"), waiting(manager, "twins")) == (1, 1)
    assert manager.get("patients/3")["patient"]["name"] == "Bo Kim"
    assert refusal(admin, "registers/join", **asked) == (409, "conflict")


@pytest.fixture
def twins(clinic, admin):
    """Patients 1 and 2, who have one id in one register."""
    add_site(clinic, "north")
    visit(clinic, "C", name="Cy Ito")
    visit(clinic, "c", LATER, "north", name="Di Roy")
    admin.post("registers/join", site="north", register_of="main")


def test_a_file_for_twins_is_filed_only_if_it_tells_whose_it_is(clinic, admin, manager, twins):
    files = {
        name: dicom(PatientID="C", PatientName=name, StudyDate="20250101") for name in ("Roy^Di", "Fox^Ed")
    }
    assert statuses(admin, files | {"a.jpg": fundus()}, patient_id="C", visit_date=SOON) == [
        "accepted",
        "held",
        "held",
    ]
    assert len(manager.get("patients/2")["studies"]) == 2

    held, place = manager.get("held")["held"][1], {"patient_id": "C", "visit_date": SOON}
    assert held["known"] is None
    assert refusal(manager, f"held/{held['id']}/accept", **place) == (409, "several_patients")
    page = Form(manager, "/failsafe/held", f"/settle/held/{held['id']}").send().text
    assert all(words in page for words in ("2 patients have that id", "Cy Ito", "Di Roy"))
    manager.post(f"held/{held['id']}/accept", **place, patient_number=1)
    assert len(manager.get("patients/1")["studies"]) == 2


def test_twins_are_merged_or_parted_from_their_list(clinic, admin, manager, twins):
    assert waiting(clinic.user("manager", "apart"), "twins") == 0
    parting = Form(manager, "/failsafe/twins", "/settle/twins/1/part")
    assert "are merged" in Form(manager, "/failsafe/twins", "/settle/twins/1/merge").send(keep=2).text
    assert ([one[0] for one in visits(admin)], waiting(manager, "twins")) == (["c", "c"], 0)
    assert "no longer on the list" in parting.send().text

    admin.upload({"a.jpg": fundus()}, patient_id="C", visit_date=SOON)
    manager.post("changes/1/undo")
    assert [one["name"] for one in manager.get("twins")["twins"][0]["patients"]] == ["Cy Ito", "Di Roy"]
    assert "failsafe_listed" in [
        one["kind"] for one in manager.post("audit/search", patient="Cy Ito")["events"]
    ]
    manager.post("twins/1/part")
    assert ([one[0] for one in visits(admin)], waiting(manager, "twins")) == (["C", "C", "c"], 0)


@embedded
def test_giving_a_twin_an_id_of_their_own_parts_them(clinic, admin, manager, twins):
    manager.post("patients/1", identifier="C2")
    assert waiting(manager, "twins") == 0
    assert statuses(admin, {"a.jpg": fundus()}, patient_id="C", visit_date=SOON) == ["accepted"]


def test_a_manager_edits_a_patients_details(clinic, admin, manager):
    visit(clinic, "A", name="Lee Anne", name_components="Lee^Anne", birth_date=date(1950, 1, 2))
    visit(clinic, "B")
    form, stale = Form(manager, "/patients/1/details"), Form(manager, "/patients/1/details")

    assert "Ann Quill" in form.send(name="Ann Quill", birth_date="", sex="F", identifier="A1").text
    assert "the name is now Ann Quill" in stale.send(name="Other").text
    assert refusal(manager, "patients/1", identifier="b") == (409, "conflict")
    for wrong in ({"identifier": "0 0"}, {"identifier": None}, {"birth_date": "2999-01-01"}):
        assert refusal(manager, "patients/1", **wrong)[1] == "invalid"
    assert refusal(clinic.user("senior"), "patients/1", name="X")[0] == 403

    (event,) = clinic.rows(Event, kind="patient_edited")
    assert event.details == {"patient_id": 1, "changed": ["sex", "id", "name", "birth date"]}
    assert (len(visits(manager, patient="quill")), visits(manager, patient="anne")) == (1, [])
    assert statuses(admin, {"a.dcm": dicom(PatientID="a1", PatientName="Quill^Ann")}) == ["accepted"]


def test_a_move_first_shows_the_other_patient_or_that_there_is_none(clinic, admin, manager):
    visit(clinic, "A", issuer="Hospital", name="Ann Lee")
    visit(clinic, "B", name="Bo Kim")
    before, action = visits(admin), "/photographs/1/move"

    mistyped = Form(manager, "/studies/1", action).send(patient_id="BB")
    assert "No patient has the id BB" in mistyped.text
    asked = Form(manager, "/studies/1", action).send(patient_id="b")
    assert ("Bo Kim" in asked.text, visits(admin)) == (True, before)
    assert manager.post("photographs/1/move/preview", patient_id="BB", visit_date=DAY)["new_patient"]
    assert (
        refusal(manager, "photographs/1/move", patient_id="BB", visit_date=DAY, new_patient=False)[0] == 409
    )

    assert "is moved" in Form(manager, asked.request.full_path, action).send(patient_number=2).text
    assert visits(admin) == [("A", "main", DAY, [2]), ("B", "main", DAY, [1, 3, 4])]
    adding = Form(manager, mistyped.request.full_path, action)
    visit(clinic, "bb")
    assert "no longer means" in adding.send(new_patient="true").text


def test_an_eye_that_is_moved_to_the_next_day_stays_there(clinic, admin, manager):
    visit(clinic, "A")
    manager.post("photographs/2/move", patient_id="A", visit_date="2024-03-02")
    assert visits(admin) == [("A", "main", DAY, [1]), ("A", "main", "2024-03-02", [2])]


def test_a_merge_first_shows_the_other_and_a_search_follows_a_chain(clinic, admin, manager):
    visit(clinic, "A", name="Ann Lee", birth_date=date(1950, 1, 2))
    visit(clinic, "B", LATER, name="Bo Kim", birth_date=date(1960, 1, 2))
    visit(clinic, "C", "2025-03-01")

    assert refusal(manager, "patients/1/merge", into_patient_id="B") == (409, "disagreement")
    (other,) = manager.post("patients/1/merge/preview", into_patient_id="b")["candidates"]
    assert (other["name"], other["visits"], other["disagrees"]) == ("Bo Kim", [LATER], ["birth_date", "name"])
    asked = Form(manager, "/patients/1", "/patients/1/merge").send(into_patient_id="B")
    assert ("Bo Kim" in asked.text, "Their details differ" in asked.text) == (True, True)
    assert [one[0] for one in visits(admin)] == ["A", "B", "C"]

    Form(manager, asked.request.full_path, "/patients/1/merge").send(patient_number=2)
    change = manager.post("patients/2/merge", into_patient_id="C")
    assert [one[0] for one in visits(manager, patient="A")] == ["C"] * 3
    assert manager.get("patients/3")["patient"]["name"] == "Bo Kim"
    manager.post(f"changes/{change['id']}/undo")
    assert manager.get("patients/3")["patient"]["name"] is None


@pytest.mark.parametrize(("merged", "kept"), [(1, "J2X"), (2, "J2C")])
def test_after_a_merge_a_retake_joins_and_undoing_parts_it(clinic, admin, manager, merged, kept):
    set_rules(clinic, name="single")
    grader = clinic.user("grader")
    visit(clinic, "J2C", left=None)
    grade(grader, left=None)
    visit(clinic, "J2X", SOON, right=None)
    grade(grader, right=None)
    before = visits(admin)
    assert waiting(manager, "recalls") == 2

    change = manager.post(f"patients/{merged}/merge", into_patient_id=kept)
    assert visits(admin) == [(kept, "main", DAY, [1, 2])]
    assert (waiting(manager, "grading"), waiting(manager, "referrals")) == (1, 0)

    manager.post(f"changes/{change['id']}/undo")
    assert visits(admin) == before


def test_a_held_file_keeps_its_name_birth_date_and_eye(clinic, admin, manager):
    said = {
        "PatientID": "unknown",
        "PatientName": "Kim^Bo",
        "PatientBirthDate": "19500102",
        "ImageLaterality": "",
    }
    admin.upload({"a.dcm": dicom("R", **said)})

    def accept(identifier):
        change = manager.post("held/1/accept", patient_id=identifier, visit_date=DAY)
        clinic.analyse()
        study = manager.get(f"studies/{change['to_study_id']}")
        assert (study["patient"]["name"], study["patient"]["birth_date"]) == ("Kim Bo", "1950-01-02")
        assert [one["eye_source"] for one in study["eyes"]["R"]] == ["image"]
        return change

    manager.post(f"changes/{accept('8')['id']}/undo")
    accept("9")
    assert [one.name for one in clinic.rows(Patient, identifier="8")] in ([], [None])


def test_an_unlisted_copy_that_comes_first_takes_nothing_from_the_listed_file(clinic, admin):
    listed = f"file,patient_id,date,eye\nz/listed.jpg,A,{DAY},L\n"
    archive = zipped({"manifest.csv": listed, "a/copy.jpg": fundus(), "z/listed.jpg": fundus()})
    filed = admin.filed(admin.upload({"all.zip": archive}))
    assert filed["all.zip/z/listed.jpg"] == ("accepted", "A", DAY, "L")
    assert filed["all.zip/a/copy.jpg"][0] == "duplicate"
    assert visits(admin) == [("A", "main", DAY, [1])]
    assert [waiting(admin, name) for name in ("held", "unidentified", "no-file")] == [0, 0, 0]
    assert statuses(admin, {"all.zip": archive}).count("duplicate") == 2


def test_the_audit_search_matches_ids_whole_and_says_whose_trail_it_shows(clinic, admin, manager):
    visit(clinic, "1060", name="Ann Lee")
    visit(clinic, "1061", name="Bo Lee")

    def whose(text):
        found = manager.post("audit/search", patient=text)
        return [one["identifier"] for one in found["patients"]], bool(found["events"])

    assert [whose(text) for text in ("106", "10 60", "lee")] == [
        ([], False),
        (["1060"], True),
        (["1060", "1061"], True),
    ]
    page = manager.submit("/audit", patient="lee").text
    assert all(words in page for words in ("2 patients", "Ann Lee", "Bo Lee", "patient_number=2"))


IDS = {"study_instance_uid": "1.2.3", "series_instance_uid": "1.2.3.4", "accession_number": "ACC9"}


def test_dicom_ids_are_kept_and_read_from_stored_originals_but_not_for_the_erased(clinic, admin):
    tagged = {"StudyInstanceUID": "1.2.3", "SeriesInstanceUID": "1.2.3.4", "AccessionNumber": "ACC9"}
    said = {"PatientName": "Müller^Hans^^Dr.", "PatientSex": "M"}
    admin.upload({f"{n}.dcm": dicom(PatientID=n, **tagged, **said) for n in "123"})

    def kept():
        ids = [{name: getattr(one, name) for name in IDS} == IDS for one in clinic.rows(Photograph)]
        return ids, [
            (one.sex, one.name_components) == ("M", "Müller^Hans^^Dr.") for one in clinic.rows(Patient)
        ]

    assert kept() == ([True] * 3, [True] * 3)

    clinic.set(Photograph, tags_unread=True, **dict.fromkeys(IDS))
    clinic.set(Patient, sex=None, name_components=None)
    admin.post("patients/2/erase", patient_id="2")
    admin.post("photographs/3/move", patient_id="4", visit_date=DAY)
    tags.sweep(clinic.programme)
    assert kept() == ([True, False, True], [True, False, False, False])
    assert not clinic.rows(Photograph, tags_unread=True)


@embedded
def test_the_command_adds_a_site_to_a_register(clinic, installation):
    installation.run("site", "add", "north", "--register", "main")
    installation.run("site", "add", "apart")
    assert installation.run("site", "add", "south", "--register", "nowhere", check=False).returncode
    assert [site.register_id for site in clinic.rows(Site)] == [1, 1, 2]


def test_the_sweeper_finishes_merges_and_reads_tags():
    assert {joining.sweep, tags.sweep} <= set(steps())
