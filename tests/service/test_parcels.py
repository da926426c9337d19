"""Several files in one request end just as they would one by one."""

import itertools

import sqlalchemy as sa
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from rimscreen.intake.limits import MAX_FILES_IN_PARCEL, MAX_PARCEL_BYTES
from rimscreen.intake.parcels import ParcelFile, wrap
from rimscreen.records.tables.intake import Line
from tests.service.clinic import embedded
from tests.service.photographs import dicom, fundus

MANIFEST = b"""file,patient_id,eye,date,name
a.jpg,1,R,2024-03-01,Ann
b.jpg,1,L,2024-03-01,
c.jpg,1,L,2024-03-01,Bea
x/d.jpg,2,R,2024-03-01,
e.jpg,2,R,2025-03-01,
"""
NAMES = ["a.jpg", "b.jpg", "c.jpg", "x/d.jpg", "d.jpg", "y/a.jpg", "e.jpg", "f.jpg", ".DS_Store"]


def parcel(files):
    labels = [ParcelFile(file=name, size=len(data), key=str(key)) for key, (name, data) in enumerate(files)]
    return wrap([(label, data) for label, (_, data) in zip(labels, files, strict=True)])


def send(person, batch_id, body):
    return person.api("POST", f"batches/{batch_id}/parcel", data=body)


def test_a_parcel_is_filed_as_its_files_are_one_by_one(clinic):
    tagged = [
        dicom(PatientID=patient, SOPInstanceUID="1.2", ImageLaterality=eye) for patient, eye in ("1R", "3L")
    ]
    contents = [b"", b"one", b"two", b"three", b"four", *tagged]
    files = st.lists(
        st.tuples(st.sampled_from(NAMES), st.sampled_from(range(len(contents)))), min_size=1, max_size=6
    )
    sites = itertools.count()

    def filed(uploads, together):
        person, outcome, studies = clinic.user("uploader", f"site{next(sites)}"), [], {}
        for upload in uploads:
            sent = [(name, contents[number]) for name, number in upload]
            batch_id = person.open_batch()
            person.send(batch_id, "manifest.csv", MANIFEST)
            answers = (
                [send(person, batch_id, parcel(sent))]
                if together
                else [person.send(batch_id, *one) for one in sent]
            )
            assert {answer.status_code for answer in answers} == {201}
            person.post(f"batches/{batch_id}/close")
            outcome.append(person.get(f"batches/{batch_id}/missing")["missing"])
            for line in person.get(f"batches/{batch_id}/receipt")["lines"]:
                photograph = line["photograph"] or {}
                study = studies.setdefault(photograph.get("study_id"), len(studies))
                told = [
                    line[key] for key in ("file", "status", "reason", "waits", "patient_id", "visit_date")
                ]
                outcome.append((*told, photograph.get("eye"), study))
        return outcome

    @settings(max_examples=20, suppress_health_check=list(HealthCheck))
    @given(st.tuples(files, files))
    def compare(uploads):
        assert filed(uploads, together=True) == filed(uploads, together=False)

    compare()


def test_a_parcel_sent_twice_makes_each_line_once(clinic, admin):
    batch_id, body = admin.open_batch(), parcel([("фото.jpg", fundus()), ("b.jpg", fundus("R"))])
    first, again = (send(admin, batch_id, body).json["lines"] for _ in range(2))
    assert first == again
    assert [(line.file, line.status) for line in clinic.rows(Line)] == [
        ("фото.jpg", "accepted"),
        ("b.jpg", "accepted"),
    ]


@embedded
def test_a_faulty_parcel_is_refused_whole(clinic, admin):
    batch_id, good = admin.open_batch(), ("a.jpg", fundus())
    twins = wrap([(ParcelFile(file=name, size=1, key="k"), b"x") for name in "ab"])
    for body, status in [
        (b"", 400),
        (fundus(), 400),
        (parcel([good])[:-1], 400),
        (parcel([good, ("manifest.csv", MANIFEST)]), 400),
        (parcel([("a.jpg", b"x")] * (MAX_FILES_IN_PARCEL + 1)), 400),
        (parcel([("a.jpg", bytes(MAX_PARCEL_BYTES))]), 413),
        (twins, 409),
    ]:
        assert send(admin, batch_id, body).status_code == status
    assert not clinic.rows(Line)


def test_more_photographs_take_no_more_queries(clinic, admin):
    queries = []
    sa.event.listen(clinic.database.engine, "before_cursor_execute", lambda *call: queries.append(call[2]))

    def count(numbers):
        batch_id = admin.open_batch()
        rows = "".join(f"{number}.jpg,p{number // 2},2024-03-01\n" for number in numbers)
        admin.send(batch_id, "manifest.csv", f"file,patient_id,date\n{rows}".encode())
        queries.clear()
        send(admin, batch_id, parcel([(f"{number}.jpg", fundus(number=number)) for number in numbers]))
        admin.post(f"batches/{batch_id}/close")
        clinic.analyse()
        return sum(query.startswith("SELECT") for query in queries)

    # A slow machine may end a task between claims, and so look for jobs once or twice more.
    assert count(range(2, 14)) <= count(range(14, 16)) + 2
