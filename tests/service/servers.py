"""Real PostgreSQL, Redis and MinIO servers on free loopback ports, and Rimscreen's own processes."""

import itertools
import os
import re
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import psycopg
import redis
import requests

from tests.needs import program

PATIENCE = 120  # seconds; only a failing test waits that long


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def eventually(look):
    """The first true answer of `look`. Until then it may also fail to connect."""
    deadline = time.monotonic() + PATIENCE
    while time.monotonic() < deadline:
        with suppress(OSError, psycopg.OperationalError, redis.RedisError):
            if answer := look():
                return answer
        time.sleep(0.1)
    raise TimeoutError(f"Still waiting for {look}")


class Server:
    """One that can be stopped, and started again with its data."""

    def __init__(self, command, is_up, **options):
        self.command, self.is_up, self.options = [program(command[0]), *map(str, command[1:])], is_up, options

    def launch(self):
        self.process = subprocess.Popen(
            self.command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, **self.options
        )

    def start(self):
        self.launch()
        eventually(self.is_up)

    def stop(self, number=signal.SIGINT):
        self.process.send_signal(number)
        self.process.wait()

    @contextmanager
    def stopped(self, number=signal.SIGINT):
        self.stop(number)
        try:
            yield
        finally:
            self.start()


class Services(ExitStack):
    def start(self, minio_data="minio"):
        folder = Path(tempfile.mkdtemp(prefix="rimscreen-services-"))
        self.callback(shutil.rmtree, folder, ignore_errors=True)
        self.numbers = itertools.count(1)
        postgres_port, self.redis_port, self.minio_port = free_port(), free_port(), free_port()
        self.postgres_url = f"postgresql://rimscreen@127.0.0.1:{postgres_port}"

        owner = {}
        if os.geteuid() == 0:
            owner = {"user": "nobody"}
            shutil.chown(folder, "nobody")
        initdb = [program("initdb"), "-D", "pg", "-U", "rimscreen", "-A", "trust", "-E", "UTF8", "--no-sync"]
        subprocess.run([*initdb, "--no-locale"], cwd=folder, check=True, stdout=subprocess.DEVNULL, **owner)
        self.postgres = Server(
            ["postgres", "-D", "pg", "-F", "-h", "127.0.0.1", "-p", postgres_port, "-k", ""],
            lambda: self._sql("SELECT 1"),
            cwd=folder,
            **owner,
        )
        self.redis = Server(
            ["redis-server", "--bind", "127.0.0.1", "--port", self.redis_port, "--databases", 10_000],
            redis.Redis("127.0.0.1", self.redis_port).ping,
            cwd=folder,
        )
        self.minio = Server(
            ["minio", "server", minio_data, "--address", f"127.0.0.1:{self.minio_port}"],
            lambda: requests.get(f"http://127.0.0.1:{self.minio_port}/minio/health/cluster").ok,
            cwd=folder,
            env={
                "HOME": str(folder),
                "MINIO_ROOT_USER": "rimscreen",
                "MINIO_ROOT_PASSWORD": "test/secret",
                "MINIO_BROWSER": "off",
                "MINIO_UPDATE": "off",
            },
        )
        servers = self.postgres, self.redis, self.minio
        for server in servers:
            server.launch()
            self.callback(server.stop)
        for server in servers:
            eventually(server.is_up)
        return self

    def new_installation(self):
        """The settings for an empty database, queue and bucket."""
        number = next(self.numbers)
        self._sql(f"CREATE DATABASE test{number}")
        return {
            "database_url": f"{self.postgres_url}/test{number}",
            "broker_url": f"redis://127.0.0.1:{self.redis_port}/{number}",
            "s3_url": f"http://rimscreen:test%2Fsecret@127.0.0.1:{self.minio_port}/test{number}",
        }

    def _sql(self, statement):
        with psycopg.connect(f"{self.postgres_url}/postgres", autocommit=True) as connection:
            return connection.execute(statement).statusmessage


class Installation(ExitStack):
    """The `rimscreen` command, as an operator runs it. What it starts stops on exit."""

    def __init__(self, settings, folder, command=None):
        super().__init__()
        self.folder = folder
        self.command = command or Path(sys.executable).with_name("rimscreen")
        self.environment = os.environ | {
            f"RIMSCREEN_{key.upper()}": str(value) for key, value in settings.items()
        }
        self.log = folder / "rimscreen.log"

    def run(self, *arguments, check=True):
        done = subprocess.run(
            [self.command, *map(str, arguments)],
            env=self.environment,
            cwd=self.folder,
            capture_output=True,
            text=True,
            timeout=3 * PATIENCE,
        )
        assert not check or done.returncode == 0, done.stderr
        return done

    def start(self, *arguments, **streams):
        with self.log.open("a") as log:
            process = subprocess.Popen(
                [self.command, *map(str, arguments)],
                env=self.environment,
                cwd=self.folder,
                **{"stdout": log, "stderr": log} | streams,
            )
        self.callback(process.wait)
        self.callback(process.terminate)
        return process

    def serve(self, *arguments, port=None):
        """Starts `serve`, or another command that listens, and points the client commands at it."""
        port = self.port = port or free_port()
        self.url = self.environment["RIMSCREEN_URL"] = f"http://127.0.0.1:{port}"
        process = self.start(*arguments or ("serve", "--jobs", 1), "--port", port)
        eventually(lambda: process.poll() is not None or requests.get(f"{self.url}/healthz", timeout=5).ok)
        assert process.poll() is None, self.log.read_text()
        return process

    def act_as(self, role):
        self.run("user", "add", role, "--role", role)
        self.environment["RIMSCREEN_TOKEN"] = self.run("token", role).stdout.strip()

    def get(self, path):
        headers = {"Authorization": f"Bearer {self.environment['RIMSCREEN_TOKEN']}"}
        return requests.get(f"{self.url}/api/v1/{path}", headers=headers, timeout=PATIENCE).json()

    def first_run_link(self):
        return re.findall(r"http\S+/first-run/\w+", self.log.read_text())[-1]
