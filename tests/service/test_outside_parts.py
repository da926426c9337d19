"""Redis, PgBouncer and S3 as they are set up, and as they misbehave, outside a test's defaults."""

import io
import json
import os
import re
import signal
import subprocess
import tempfile
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import urlsplit

import psycopg
import pytest
import redis
import sqlalchemy as sa
from minio.credentials import AssumeRoleProvider

from rimscreen.backups.backup import back_up
from rimscreen.core import jobs
from rimscreen.core.broker import Broker
from rimscreen.core.objects import open_objects
from rimscreen.core.problems import Problem, Unavailable
from rimscreen.core.settings import Settings
from rimscreen.reports.tables import ExportJob
from tests.needs import program
from tests.service.photographs import fundus
from tests.service.servers import Server, free_port

at_scale = pytest.mark.parametrize("stack", ["scale"])


class TestRedisOverTls:
    @pytest.fixture
    def serve(self, tmp_path):
        """Starts a Redis with a self-signed certificate for that name, and gives its URL."""

        def start(name):
            key = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", "-keyout", "key.pem"]
            about = ["-subj", "/CN=Redis", "-addext", f"subjectAltName={name}", "-days", "1"]
            make = [program("openssl"), "req", "-x509", *key, *about, "-out", "ca.pem"]
            subprocess.run(make, cwd=tmp_path, check=True, capture_output=True)
            port = free_port()
            tls = ["--tls-cert-file", "ca.pem", "--tls-key-file", "key.pem", "--tls-auth-clients", "no"]
            server = Server(
                ["redis-server", "--bind", "127.0.0.1", "--port", 0, "--tls-port", port, *tls],
                redis.Redis("127.0.0.1", port, ssl=True, ssl_cert_reqs="none").ping,
                cwd=tmp_path,
            )
            server.start()
            running.callback(server.stop)
            return f"rediss://127.0.0.1:{port}/0"

        with ExitStack() as running:
            yield start

    def connect(self, url):
        Broker(Settings(broker_url=url)).prepare()

    def test_a_certificate_is_trusted_only_if_its_authority_is_named(self, serve, tmp_path):
        url = serve("IP:127.0.0.1")
        self.connect(f"{url}?ssl_ca_certs={tmp_path / 'ca.pem'}")
        for options in ("", "?ssl_cert_reqs=none"):
            with pytest.raises(Unavailable, match="certificate verify failed"):
                self.connect(url + options)

    def test_a_certificate_for_another_host_is_refused(self, serve, tmp_path):
        with pytest.raises(Unavailable, match="mismatch"):
            self.connect(f"{serve('DNS:other.example')}?ssl_ca_certs={tmp_path / 'ca.pem'}")


@at_scale
class TestPgBouncer:
    @pytest.fixture
    def settings(self, settings):
        """In transaction mode, with fewer sessions than the test has connections."""
        port, direct = free_port(), urlsplit(settings["database_url"])
        with tempfile.TemporaryDirectory() as folder:
            Path(folder).chmod(0o755)
            Path(folder, "users.txt").write_text('"rimscreen" ""\n')
            Path(folder, "pgbouncer.ini").write_text(
                f"[databases]\n* = host=127.0.0.1 port={direct.port}\n"
                f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\n"
                "auth_type = trust\nauth_file = users.txt\n"
                "pool_mode = transaction\ndefault_pool_size = 4\nserver_round_robin = 1\n"
            )
            url = f"postgresql://rimscreen@127.0.0.1:{port}{direct.path}"
            owner = {"user": "nobody"} if os.geteuid() == 0 else {}
            pooler = Server(
                ["pgbouncer", "pgbouncer.ini"],
                lambda: psycopg.connect(url).close() is None,
                cwd=folder,
                **owner,
            )
            pooler.start()
            yield settings | {"database_url": url}
            pooler.stop(signal.SIGTERM)

    def test_sixty_claims_at_once_each_get_a_job_of_their_own(self, clinic):
        with clinic.database.write() as db:
            db.add_all(ExportJob() for _ in range(60))

        def claim(_):
            with clinic.database.write() as db:
                (lease,) = jobs.claim(db, ExportJob, 1)
                return lease.job_id, db.scalar(sa.text("SHOW jit"))

        with ThreadPoolExecutor(6) as pool:
            assert sorted(pool.map(claim, range(60))) == [(number + 1, "off") for number in range(60)]

    def test_photographs_are_analysed_and_backed_up(self, clinic, admin, tmp_path):
        admin.upload({f"{number}.jpg": fundus(number=number) for number in range(8)})
        clinic.analyse()
        assert back_up(clinic.programme, tmp_path / "backup").manifest.rows["analyses"] == 8


@contextmanager
def answering(answer):
    """A server on loopback. `answer(request, body)` gives the status, headers and body."""

    class Handler(BaseHTTPRequestHandler):
        def respond(self):
            status, headers, body = answer(self, self.rfile.read(int(self.headers["Content-Length"] or 0)))
            self.send_response_only(status)
            for header in headers.items():
                self.send_header(*header)
            self.end_headers()
            self.wfile.write(body)

        do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = respond

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server.server_port
        server.shutdown()


def passed_on(port, request, body):
    with closing(HTTPConnection("127.0.0.1", port)) as connection:
        connection.request(request.command, request.path, body, dict(request.headers))
        answer = connection.getresponse()
        headers = {name: value for name, value in answer.getheaders() if name != "Transfer-Encoding"}
        return answer.status, headers | {"Connection": "close"}, answer.read()


def use(store, size=10):
    store.prepare()
    store.put("folder/key", io.BytesIO(bytes(size)))
    assert (store.get("folder/key"), list(store.keys("folder"))) == (bytes(size), ["folder/key"])
    store.delete("folder/key")
    assert list(store.keys()) == []


@at_scale
class TestS3:
    @pytest.fixture
    def store_at(self, settings, services):
        def store(port):
            url = settings["s3_url"].replace(f":{services.minio_port}/", f":{port}/")
            return open_objects(Settings(s3_url=url))

        return store

    def test_a_call_that_fails_twice_is_made_again(self, services, store_at):
        tries = Counter()

        def flaky(request, body):
            tries[call := (request.command, request.path)] += 1
            if status := {1: 500, 2: 503}.get(tries[call]):
                return status, {"Retry-After": "3600"}, b""
            return passed_on(services.minio_port, request, body)

        with answering(flaky) as port:
            use(store_at(port), size=6 << 20)  # which goes in two parts
        assert {method for method, _ in tries} == {"GET", "PUT", "POST", "DELETE"}

    def test_a_store_that_always_fails_is_an_outage(self, store_at):
        with answering(lambda *_: (503, {}, b"")) as port, pytest.raises(Unavailable, match="503"):
            store_at(port).get("key")

    def test_the_bucket_may_be_made_by_another_process_meanwhile(self, services, store_at):
        def overtaken(request, body):
            if request.command == "PUT":
                store_at(services.minio_port).prepare()
            return passed_on(services.minio_port, request, body)

        with answering(overtaken) as port:
            use(store_at(port))


@at_scale
class TestS3WithNoKeysInItsUrl:
    @pytest.fixture(autouse=True)
    def environment(self, monkeypatch, tmp_path):
        """With nothing of this machine's own, so that only the test's loopback servers can be asked."""
        for name in [name for name in os.environ if name.startswith("AWS_")]:
            monkeypatch.delenv(name)
        monkeypatch.setenv("AWS_SHARED_CREDENTIALS_FILE", str(tmp_path / "credentials"))

    @pytest.fixture
    def keyless(self, settings):
        return Settings(s3_url=re.sub("//.*@", "//", settings["s3_url"]))

    @pytest.fixture
    def role(self, services):
        """The address of a stand-in for AWS's services. It hands out MinIO's own temporary keys."""
        minio = f"http://127.0.0.1:{services.minio_port}"
        keys = AssumeRoleProvider(
            sts_endpoint=minio, access_key="rimscreen", secret_key="test/secret"
        ).retrieve()
        said = {"AccessKeyId": keys.access_key, "SecretAccessKey": keys.secret_key}
        said["Expiration"] = f"{keys.expiration:%Y-%m-%dT%H:%M:%SZ}"

        def answer(request, _):
            if request.command == "POST":
                fields = "".join(
                    f"<{k}>{v}</{k}>" for k, v in (said | {"SessionToken": keys.session_token}).items()
                )
                result = "AssumeRoleWithWebIdentityResult"
                return 200, {}, f"<R><{result}><Credentials>{fields}</Credentials></{result}></R>".encode()
            steps = {"/latest/api/token": "token", "/latest/meta-data/iam/security-credentials/": "role"}
            return 200, {}, steps.get(request.path, json.dumps(said | {"Token": keys.session_token})).encode()

        with answering(answer) as port:
            yield f"http://127.0.0.1:{port}"

    def test_with_none_anywhere_it_says_so_at_once(self, keyless):
        with pytest.raises(Problem, match="RIMSCREEN_S3_URL has no keys"):
            open_objects(keyless)

    def test_from_the_environment(self, keyless, monkeypatch):
        monkeypatch.setenv("AWS_ACCESS_KEY_ID", "rimscreen")
        monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "test/secret")
        use(open_objects(keyless))

    def test_from_a_profile(self, keyless, tmp_path):
        keys = "aws_access_key_id = rimscreen\naws_secret_access_key = test/secret"
        (tmp_path / "credentials").write_text(f"[default]\n{keys}\n")
        use(open_objects(keyless))

    @pytest.mark.parametrize(
        "name", ["AWS_CONTAINER_CREDENTIALS_FULL_URI", "AWS_EC2_METADATA_SERVICE_ENDPOINT"]
    )
    def test_from_a_containers_or_an_instances_role(self, keyless, role, monkeypatch, name):
        monkeypatch.setenv(name, f"{role}/")
        use(open_objects(keyless))

    def test_from_a_web_identity(self, keyless, role, monkeypatch, tmp_path):
        (tmp_path / "identity").write_text("a token")
        monkeypatch.setenv("AWS_ENDPOINT_URL_STS", role)
        monkeypatch.setenv("AWS_WEB_IDENTITY_TOKEN_FILE", str(tmp_path / "identity"))
        use(open_objects(keyless))
