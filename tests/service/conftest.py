import pytest
from playwright.sync_api import expect, sync_playwright

from rimscreen.core.programme import Programme
from rimscreen.core.settings import Settings
from rimscreen_models.analyser import Analyser
from rimscreen_models.bundle import Bundle
from tests.needs import program
from tests.service.clinic import Clinic
from tests.service.faults import Drill
from tests.service.grading import set_rules
from tests.service.servers import PATIENCE, Installation, Services


@pytest.fixture(scope="session")
def services():
    with Services() as services:
        yield services.start()


@pytest.fixture(params=["embedded", "scale"])
def stack(request):
    """Every service test runs on both, unless it parametrises `stack` itself."""
    return request.param


@pytest.fixture
def settings(stack, request, tmp_path):
    urls = request.getfixturevalue("services").new_installation() if stack == "scale" else {}
    return {"data": tmp_path / "data"} | urls


@pytest.fixture(scope="session")
def analyser():
    return Analyser(Bundle.load())


@pytest.fixture
def clinic(settings, analyser):
    programme = Programme(Settings(**settings))
    programme.prepare()
    yield Clinic(programme, analyser)
    programme.database.engine.dispose()


@pytest.fixture
def admin(clinic):
    return clinic.user("admin")


@pytest.fixture
def manager(clinic):
    return clinic.user("manager")


@pytest.fixture
def senior(clinic):
    """Who grades alone."""
    person = clinic.user("senior")
    set_rules(clinic, name="single")
    return person


@pytest.fixture
def installation(settings, tmp_path):
    with Installation(settings, tmp_path) as installation:
        yield installation


@pytest.fixture
def drill(clinic, admin, installation):
    yield Drill(installation, clinic, admin)
    for gate in ("web", "worker"):  # so that a failed test's processes can stop
        (installation.folder / f"{gate}.open").touch()


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        expect.set_options(timeout=PATIENCE * 1000)
        yield playwright.chromium.launch(executable_path=program("chromium"), args=["--disable-quic"])


@pytest.fixture
def page(browser):
    """Fails the test on a script error, or on anything that the content security policy blocks."""
    faults = []
    with browser.new_context() as context:
        context.set_default_timeout(PATIENCE * 1000)
        page = context.new_page()
        page.on("pageerror", lambda error: faults.append(error))
        page.on("console", lambda line: "Content Security Policy" in line.text and faults.append(line.text))
        yield page
    assert not faults
