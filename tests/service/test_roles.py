import sqlalchemy as sa

from rimscreen.accounts.queries import is_first_run
from rimscreen.accounts.tables import User
from rimscreen.core import schema
from rimscreen.core.programme import Programme
from rimscreen.core.settings import Settings
from tests.service.browsing import Form
from tests.service.clinic import embedded
from tests.service.grading import Team, add_study, grade, take


def test_each_role_is_carried_over(settings):
    database, roles = Programme(Settings(**settings)).database, ["grader", "admin", "uploader"]
    with schema.changing(database) as connection:
        schema.upgrade(connection, "0014")
        users = sa.Table("users", sa.MetaData(), autoload_with=connection)
        for role in roles:
            row = {"name": role, "role": role, "active": True, "password_hash": "x"}
            connection.execute(users.insert().values(created_at=sa.func.now(), **row))
        schema.upgrade(connection, "0015")
    schema.migrate(database)
    with database.read() as db:
        assert db.scalars(sa.select(User.roles).order_by(User.id)).all() == [[role] for role in roles]
        assert not is_first_run(db)
    database.engine.dispose()


@embedded
def test_a_person_may_do_what_any_of_their_roles_allows(clinic, admin):
    ann = clinic.user("grader", name="ann")
    page = f"/users/{ann.user.id}"
    assert "at least one role" in Form(admin, page).send(roles=None).text
    Form(admin, page).send(roles=["grader", "uploader"], full_name=" Ann  O'Neil ")

    assert "Ann O&#39;Neil" in ann.page("/upload")
    assert take(ann) is None
    assert "The roles uploader, grader may not" in ann.api("GET", "reports/programme").json["message"]


@embedded
def test_a_grader_who_is_also_a_manager_grades_blind(clinic):
    team, both = Team(clinic), clinic.user("grader+manager")
    seen, unseen = add_study(clinic, "high"), add_study(clinic)
    assert '"risk"' in both.api("GET", f"studies/{seen}").text
    assert [grade(team.first, "refer")["study_id"] for _ in range(2)] == [seen, unseen]

    assert take(both)["study_id"] == unseen
    during = both.api("GET", f"studies/{unseen}")
    assert ('"risk"' in during.text, during.json["grades"]) == (False, [])
    grade(both)
    assert take(both) is None
