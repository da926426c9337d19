"""What can be checked of deploy/ with no container engine."""

import json
import os
import re
import shutil
import socket
import ssl
import stat
import subprocess
import sys
from collections import defaultdict
from contextlib import ExitStack
from urllib.parse import quote
from zipfile import ZIP_STORED

import pytest
import requests

from rimscreen.accounts.tables import LoginAttempt
from rimscreen.core.settings import Settings
from tests.needs import ROOT, program
from tests.service.clinic import embedded
from tests.service.photographs import fundus, zipped
from tests.service.sending import dcmtk
from tests.service.servers import PATIENCE, eventually, free_port

SECRETS = ("POSTGRES_PASSWORD", "REDIS_PASSWORD", "OBJECTS_PASSWORD")


@pytest.fixture(autouse=True)
def tools(monkeypatch):
    monkeypatch.setenv("PATH", str(ROOT / "deploy" / ".tools" / "bin"), prepend=os.pathsep)


@pytest.fixture
def deploy(tmp_path):
    folder = shutil.copytree(ROOT / "deploy", tmp_path / "deploy", ignore=shutil.ignore_patterns(".*"))
    subprocess.run([folder / "configure", "localhost", "internal"], check=True)
    return folder


def compose(deploy):
    command = [program("docker-compose"), "--profile", "*", "config", "--format", "json"]
    return subprocess.run(command, cwd=deploy, env={"HOME": str(deploy)}, capture_output=True, text=True)


def services_in(deploy):
    done = compose(deploy)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)["services"]


def start(installation, deploy, *command, **environment):
    with (deploy / f"{command[0]}.log").open("w") as log:
        process = subprocess.Popen(
            [program(command[0]), *command[1:]],
            cwd=deploy,
            env={"HOME": str(deploy)} | environment,
            stdout=log,
            stderr=log,
        )
    installation.callback(process.wait)
    installation.callback(process.kill)


def edit(path, replacements):
    text = path.read_text()
    for old, new in replacements.items():
        assert old in text
        text = text.replace(old, new, 1)
    path.write_text(text)


def test_there_is_no_default_secret(deploy):
    file = deploy / ".env"
    lines = file.read_text().splitlines()
    assert stat.S_IMODE(file.stat().st_mode) == 0o600
    assert len(set(re.findall(r"=([0-9a-f]{48})$", file.read_text(), re.MULTILINE))) == 4
    assert subprocess.run([deploy / "configure", "localhost", "internal"]).returncode == 1
    assert file.read_text().splitlines() == lines
    for name in SECRETS:
        file.write_text("\n".join(line for line in lines if not line.startswith(name)))
        done = compose(deploy)
        assert (done.returncode != 0, name in done.stderr) == (True, True)


def test_every_service_is_confined_and_checked(deploy):
    users = defaultdict(lambda: "root")
    for stage in (deploy / "Dockerfile").read_text().split("\nFROM ")[1:]:
        for user in re.findall(r"^USER (\w+)", stage, re.MULTILINE):
            users[re.search(r" AS (\w+)", stage)[1]] = user
    for name, service in services_in(deploy).items():
        assert (service.get("user") or users[service["build"]["target"]]) not in ("root", "0"), name
        assert service["cap_drop"] == ["ALL"], name
        is_open = name in ("proxy", "dicom")
        assert ("ports" in service, "outside" in service["networks"]) == (is_open, is_open), name
        assert ("outgoing" in service["networks"]) == (name in ("web", "worker", "gpu-worker", "cli")), name
        assert ("healthcheck" in service, "restart" in service) == (name not in ("migrate", "cli"),) * 2, name


def test_the_settings_that_compose_gives_are_valid(deploy, monkeypatch):
    for name, value in services_in(deploy)["web"]["environment"].items():
        assert name.removeprefix("RIMSCREEN_").lower() in Settings.model_fields
        monkeypatch.setenv(name, value)
    settings = Settings()
    assert (settings.base_url, settings.proxies, settings.s3_url.host) == ("https://localhost", 1, "objects")


@embedded
def test_the_listener_runs_as_compose_starts_it(deploy, clinic, installation):
    service = services_in(deploy)["dicom"]
    assert service["profiles"] == ["dicom"]
    installation.environment |= {name: one for name, one in service["environment"].items() if "DICOM" in name}
    installation.run("source", "add", "CAMERA")
    check = service["healthcheck"]["test"][2:]
    assert "No DICOM listener" in installation.run(*check, check=False).stderr
    port = free_port()
    installation.start(*service["command"], "--host", "127.0.0.1", "--port", port, "--processes", 1)
    eventually(lambda: installation.run(*check, check=False).returncode == 0)
    assert dcmtk("echoscu", "-aet", "CAMERA", "-aec", "RIMSCREEN", "127.0.0.1", port).returncode == 0


def test_the_proxy_answers_at_an_ip_address(deploy):
    """As behind Docker's published ports, the address that browsers use is not the proxy's own."""
    (deploy / ".env").unlink()
    assert subprocess.run([deploy / "configure", "127.0.0.2", "you@example.org"]).returncode == 2
    subprocess.run([deploy / "configure", "127.0.0.2", "internal"], check=True)
    port = free_port()
    edit(deploy / ".env", {"https://127.0.0.2": f"https://127.0.0.2:{port}"})
    addresses = f"admin off\ndefault_bind 127.0.0.1\nhttp_port {free_port()}"
    edit(deploy / "Caddyfile", {"admin off": addresses, ":2020": f":{free_port()}"})

    def handshake():
        trusting = ssl.create_default_context(
            cafile=deploy / ".local/share/caddy/pki/authorities/local/root.crt"
        )
        with (
            socket.create_connection(("127.0.0.1", port)) as plain,
            trusting.wrap_socket(plain, server_hostname="127.0.0.2") as secure,
        ):
            return secure.getpeercert()

    with ExitStack() as running:
        start(running, deploy, "caddy", "run", **services_in(deploy)["proxy"]["environment"])
        assert eventually(handshake)["subjectAltName"] == (("IP Address", "127.0.0.2"),)


@embedded
def test_the_proxy_and_prometheus_in_front_of_the_app(deploy, installation, clinic, admin, tmp_path):
    port, web_port, health_port, prometheus_port = (free_port() for _ in range(4))
    url = f"https://localhost:{port}"
    edit(deploy / ".env", {"https://localhost": url})
    services = services_in(deploy)
    given = services["web"]["environment"]
    installation.environment |= {f"RIMSCREEN_{n}": given[f"RIMSCREEN_{n}"] for n in ("URL", "PROXIES")}
    installation.environment["RIMSCREEN_METRICS_TOKEN"] = given["RIMSCREEN_METRICS_TOKEN"]
    web = installation.start("web", "--port", web_port, "--processes", 1)
    # Only the addresses differ from a deployment's.
    edit(
        deploy / "Caddyfile",
        {
            "admin off": f"admin off\ndefault_bind 127.0.0.1\nhttp_port {free_port()}",
            "web:8000": f"127.0.0.1:{web_port}",
            ":2020": f":{health_port}",
            "lb_try_duration 30s": "lb_try_duration 1s",
        },
    )
    start(installation, deploy, "caddy", "run", **services["proxy"]["environment"])
    authority = str(deploy / ".local/share/caddy/pki/authorities/local/root.crt")
    browser = installation.enter_context(requests.Session())
    browser.verify, browser.trust_env = authority, False

    eventually(lambda: browser.get(f"{url}/readyz").ok)
    assert requests.get(f"http://127.0.0.1:{health_port}").ok
    check = services["web"]["healthcheck"]["test"][1:]
    subprocess.run([sys.executable, check[1], check[2].replace(":8000", f":{web_port}")], check=True)

    # A form passes its CSRF check only if the app knows the scheme and host that the browser used.
    form = browser.get(f"{url}/login")
    assert "Secure" in form.headers["Set-Cookie"]
    assert "max-age" in form.headers["Strict-Transport-Security"]
    fields = {"name": "ann", "password": "x", "csrf_token": re.search(r'token" content="(.+)"', form.text)[1]}
    browser.post(f"{url}/login", fields, headers={"Referer": form.url, "X-Forwarded-For": "127.9.9.9"})
    assert [attempt.address for attempt in clinic.rows(LoginAttempt)] == ["127.0.0.1"]

    (tmp_path / "large.zip").write_bytes(zipped({"a.jpg": fundus() + bytes(120 * 10**6)}, ZIP_STORED))
    installation.environment |= {"RIMSCREEN_TOKEN": admin.token, "REQUESTS_CA_BUNDLE": authority}
    assert "1 accepted" in installation.run("upload", "large.zip").stderr
    files = f"{url}/api/v1/batches/{admin.open_batch()}/files"
    headers = {"Authorization": f"Bearer {admin.token}", "File-Name": quote("Quill" + "ф" * 4000 + ".jpg")}
    assert browser.post(files, fundus("R"), headers=headers).json()["status"] == "accepted"

    (deploy / "metrics-token").write_text(given["RIMSCREEN_METRICS_TOKEN"])
    edit(
        deploy / "prometheus.yml",
        {
            "screening.example.org": f'"localhost:{port}"',
            "scheme: https": f"scheme: https\n    tls_config: {{ca_file: {authority}}}",
            "scrape_interval: 30s": "scrape_interval: 3s",
            "evaluation_interval: 30s": "evaluation_interval: 1s",
        },
    )
    start(installation, deploy, "prometheus", f"--web.listen-address=127.0.0.1:{prometheus_port}")

    def alerts():
        answer = requests.get(f"http://127.0.0.1:{prometheus_port}/api/v1/alerts", timeout=PATIENCE)
        return answer.ok and {alert["labels"]["alertname"] for alert in answer.json()["data"]["alerts"]}

    eventually(lambda: alerts() == {"RimscreenNoWorkers", "RimscreenBackupOld"})
    metrics = browser.get(
        f"{url}/metrics", headers={"Authorization": f"Bearer {given['RIMSCREEN_METRICS_TOKEN']}"}
    )
    for name in re.findall(r"rimscreen_\w+", (deploy / "alerts.yml").read_text()):
        assert f"\n{name}" in metrics.text

    web.terminate()
    web.wait()
    assert browser.post(f"{files}?Quill", b"x", headers=headers).status_code == 502
    eventually(lambda: '"status":502' in (deploy / "caddy.log").read_text())
    assert "Quill" not in (deploy / "caddy.log").read_text()
