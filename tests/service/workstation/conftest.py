import pytest

from tests.service.grading import Team


@pytest.fixture
def team(clinic, admin, installation, page):
    team = Team(clinic)
    installation.serve("web", "--processes", 1)
    page.set_viewport_size({"width": 1366, "height": 700})
    return team


@pytest.fixture
def visit(installation, page):
    def visit(person, path="/review"):
        cookie = {"name": "rimscreen", "value": person.browser.get_cookie("rimscreen").value}
        page.context.add_cookies([cookie | {"url": installation.url}])
        page.goto(installation.url + path)

    return visit
