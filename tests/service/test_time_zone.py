"""One time zone, in pages, filters, reports and files alike."""

from datetime import UTC, date, datetime, timedelta
from zoneinfo import ZoneInfo

import numpy as np
import pytest
import sqlalchemy as sa

from rimscreen.core import zone
from rimscreen.records.tables.follow_up import FollowUp, FollowUpStep
from rimscreen.records.tables.studies import Study
from rimscreen.reports.frames import DAY, local_days
from tests.service.clinic import embedded
from tests.service.grading import add_study, grade
from tests.service.reporting import by_name, pdf_of, rows_in, words_in


@pytest.fixture(autouse=True)
def back_to_utc(monkeypatch):
    monkeypatch.setattr(zone, "_current", ZoneInfo("UTC"))


@pytest.mark.parametrize(
    "name", ["Europe/London", "America/Santiago", "America/Havana", "Australia/Lord_Howe", "Asia/Kathmandu"]
)
def test_days_follow_one_another_with_no_gap_through_summer_time(name, monkeypatch):
    monkeypatch.setattr(zone, "_current", ZoneInfo(name))
    days = [date(2024, 1, 1) + timedelta(number) for number in range(366)]
    for day in days:
        first, last = zone.start_of(day).astimezone(UTC), zone.end_of(day).astimezone(UTC)
        assert zone.day_of(first) == zone.day_of(last) == day
        assert last + timedelta(microseconds=1) == zone.start_of(day + timedelta(1)).astimezone(UTC)
    for seconds in (
        [zone.start_of(d).timestamp() for d in days],
        [zone.end_of(d).timestamp() - 1 for d in days],
    ):
        assert local_days(np.array(seconds) / DAY).astype(int).astype("M8[D]").tolist() == days


def test_a_late_evening_in_utc_is_the_next_day_and_month_in_auckland(clinic, admin, senior):
    for _ in range(2):
        add_study(clinic)
        grade(senior, "refer")
    with clinic.database.write() as db:
        for study_id, day in ((1, date(2024, 1, 31)), (2, date(2024, 7, 31))):
            at = datetime(day.year, day.month, day.day, 11, 30, tzinfo=UTC)  # midnight is past only in summer
            db.execute(sa.update(Study).filter_by(id=study_id).values(created_at=at))
            db.execute(sa.update(FollowUp).filter_by(study_id=study_id).values(since=at))
    assert list(by_name(admin.get("reports/programme"), "periods")) == ["Jan 2024", "Jul 2024"]

    assert admin.api("POST", "settings/time-zone", json={"time_zone": "Auckland"}).status_code == 422
    assert "is saved" in admin.submit("/time-zone", time_zone="Pacific/Auckland").text
    assert list(by_name(admin.get("reports/programme"), "periods")) == ["Feb 2024", "Jul 2024"]
    assert admin.get("reports/programme?first_date=2024-02-01&last_date=2024-07-31")["studies"] == 2
    assert admin.get("reports/programme?first_date=0001-01-01&last_date=2024-01-31")["studies"] == 0
    assert "Since 1 Feb 2024" in admin.page("/failsafe/referrals")
    header, *rows = rows_in(admin.api("GET", "failsafe/referrals/rows.csv"))
    since = [row[header.index("since")] for row in rows]
    assert since == ["2024-02-01T00:30:00+13:00", "2024-07-31T23:30:00+12:00"]
    short = datetime.now(ZoneInfo("Pacific/Auckland")).tzname()
    assert short in words_in(pdf_of(admin.api("GET", "reports/programme.pdf")))
    assert f"{short}</time>" in admin.page("/studies/1")


@embedded
def test_today_is_the_programmes_and_every_process_learns_of_a_change(clinic, admin, senior):
    for study_id, name in enumerate(["Pacific/Kiritimati", "Pacific/Pago_Pago"], 1):  # 25 hours apart
        admin.post("settings/time-zone", time_zone=name)
        clinic.programme.follow_zone()  # as a sweeper or a worker does
        assert zone.current().key == name
        add_study(clinic)
        grade(senior, "refer")
        admin.post(f"studies/{study_id}/referral", step="sent")
        step = clinic.rows(FollowUpStep)[-1]
        before = step.created_at - timedelta(seconds=60)
        assert step.day in {one.astimezone(ZoneInfo(name)).date() for one in (before, step.created_at)}


@embedded
def test_each_role_lands_on_its_work_and_failsafe_leads_with_who_waits(clinic, manager, senior):
    assert manager.browser.get("/").location == "/failsafe"
    assert senior.browser.get("/").location == "/review"
    assert "Nobody is waiting" in manager.page("/failsafe")
    add_study(clinic)
    waiting, clear = manager.page("/failsafe").split("Nobody is on these lists")
    assert ("Unidentified studies" in waiting, "Referrals to send" in waiting) == (True, False)
    assert "Referrals to send" in clear
