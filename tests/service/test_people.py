"""When two ids, two names or two arrivals are the same. These need no database."""

from datetime import date

import pytest

from rimscreen.intake.arrivals import Arrival
from rimscreen.records.people import Person, disagreements
from rimscreen.records.tables.patients import key_of


@pytest.mark.parametrize(
    ("one", "other", "same"),
    [
        ("j2c", "J2C", True),
        ("012 345 6789", "0123456789", True),
        ("012\xa0345\u200b", " 012345\t", True),
        ("\uff21\uff11", "a1", True),
        ("ИВ1", "ив1", True),
        ("007", "7", False),
        ("1-23", "12-3", False),
        ("é1", "e1", False),
    ],
)
def test_letter_case_and_spacing_do_not_count_in_an_id(one, other, same):
    assert (key_of(one) == key_of(other)) == same


@pytest.mark.parametrize(
    ("one", "other", "agree"),
    [
        ("Yamada^Tarou=山田^太郎", "山田 太郎", True),
        ("Yamada^Tarou=山田^太郎", "山田太郎", True),
        ("Yamada^Tarou=山田^太郎=やまだ^たろう", "Tarou YAMADA", True),
        ("Yamada^Tarou=山田^太郎", "Yamada Tarou 山田 太郎", True),
        ("=山田^太郎", "山田^太郎", True),
        ("Müller^Hans^^Dr.", "Hans Müller", True),
        ("Müller^Hans^^Dr.", "Dr. Hans Muller", True),
        ("Müller^Hans^^Dr.", "Müller^Hans^^Prof.^Jr", True),
        ("Lee^Ann^Marie", "Lee, Ann", True),
        ("Lee^Ann^Marie", "Ann M. Lee", True),
        ("Lee^Ann^Marie", "Lee^Ann^M", True),
        ("Lee^Ann^Marie", "Lee^Ann Marie", True),
        ("O'Brien^Sean", "Sean OBrien", True),
        ("^^^^", "Ann Lee", True),
        ("Yamada^Tarou=山田^太郎", "山田 花子", False),
        ("Ito^Ken=伊藤^健", "Ito^Ken=伊東^賢", False),
        ("Müller^Hans^^Dr.", "Müller^Eva^^Dr.", False),
        ("Müller^Hans^^Dr.", "Dr. Müller", False),
        ("Lee^Ann^Marie", "Lee^Ann^Beth", False),
        ("Lee^Ann^Marie", "Ann Beth Lee", False),
        ("Lee^Ann^Marie", "Marie Lee", False),
        ("Lee^Ann", "Lee", False),
    ],
)
def test_names_compare_by_their_groups_and_components(one, other, agree):
    for first, second in ((one, other), (other, one)):
        assert disagreements(Person(name_components=first), Person(name=second)) == (
            [] if agree else ["name"]
        )


def test_only_what_both_state_can_disagree():
    full = Person("North", "Ann Lee", None, date(1950, 1, 2), "F")
    assert disagreements(full, Person()) == disagreements(full, Person("NORTH", sex="M")) == []
    assert disagreements(full, Person("South", birth_date=date(1950, 2, 1))) == ["birth_date", "issuer"]


FULL = {
    "eye": "R",
    "issuer": "Hôpital",
    "patient_identifier": "J2C",
    "patient_name": 'Yamada "Tarou" 山田\x01',
    "birth_date": date(1950, 1, 2),
    "visit_date": date(2024, 3, 1),
    "sop_instance_uid": "1.2.3",
    "contradiction": "Something.",
}


@pytest.mark.parametrize(
    ("said", "stored"),
    [
        ({}, "dd2e72fc446d728b89fff05708942579fa2be7c34eafe0f0951cdacde5638500"),
        (FULL, "8fb54b44fa6148323ede4935b9521cd5d1d607ea2a2e3bc6639a6164e650d7e5"),
    ],
)
def test_a_fingerprint_is_what_the_first_release_stored(said, stored):
    class Later(Arrival):
        pressure: int = 21

    unhashed = {"sex": "F", "name_components": "A^B", "accession_number": "9", "study_instance_uid": "1.2"}
    for kind in (Arrival, Later):
        assert kind(site_id=2, sha256="ab", size=5, **said, **unhashed).fingerprint == stored
