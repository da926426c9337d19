"""Redis, PgBouncer and S3 as they are set up, and as they misbehave, outside a test's defaults."""

import subprocess
from contextlib import ExitStack

import pytest
import redis

from rimscreen.core.broker import Broker
from rimscreen.core.problems import Unavailable
from rimscreen.core.settings import Settings
from tests.needs import program
from tests.service.servers import Server, free_port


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
