"""The Celery broker. It only wakes workers: the database owns every job, so a message may be lost."""

import logging
import sqlite3
import threading
import time
from contextlib import closing
from urllib.parse import parse_qsl, urlencode, urlsplit

from celery import Celery
from kombu.transport import sqlalchemy as embedded_transport

from rimscreen.core.problems import Unavailable
from rimscreen.core.settings import Settings

SECONDS_BETWEEN_MESSAGES = 0.2

log = logging.getLogger(__name__)

# The default is a second. It cannot be set as an option, since those all go to `create_engine`.
embedded_transport.Transport.polling_interval = 0.1


def task_for(kind: str) -> str:
    return f"rimscreen.{kind}"


def _verifying(url: str) -> str:
    """Left to itself, kombu accepts any certificate. The URL's own `ssl_ca_certs` names an authority."""
    parts = urlsplit(url)
    if parts.scheme != "rediss":
        return url
    options = dict(parse_qsl(parts.query)) | {"ssl_cert_reqs": "required", "ssl_check_hostname": "true"}
    return parts._replace(query=urlencode(options)).geturl()


class Broker:
    def __init__(self, settings: Settings) -> None:
        self.scratch = None if settings.broker_url else settings.in_data("broker.sqlite")
        timeouts = {"socket_timeout": 5, "socket_connect_timeout": 3}
        self.celery = Celery("rimscreen", set_as_current=False)
        self.celery.conf.update(
            broker_url=f"sqla+sqlite:///{self.scratch}"
            if self.scratch
            else _verifying(str(settings.broker_url)),
            broker_transport_options={"max_retries": 0} | ({} if self.scratch else timeouts),
            broker_connection_max_retries=None,
            task_default_queue="rimscreen",
            task_ignore_result=True,
            task_publish_retry=False,
            worker_enable_remote_control=False,
        )
        self._tasks: set[str] = set()
        self._wanted = threading.Event()
        self._starting = threading.Lock()
        self._publisher: threading.Thread | None = None

    def wake_workers(self, kind: str) -> None:
        """Only the database calls this. It returns at once, and a burst of calls makes few messages."""
        self._tasks.add(task_for(kind))
        self._wanted.set()
        with self._starting:
            if self._publisher is None:
                self._publisher = threading.Thread(target=self._publish, daemon=True)
                self._publisher.start()

    def _publish(self) -> None:
        while self._wanted.wait():
            self._wanted.clear()
            try:
                while self._tasks:
                    self.celery.send_task(self._tasks.pop())
            except Exception as error:
                log.warning("Cannot wake the workers; the sweeper will try again: %s", error)
                time.sleep(1)
            time.sleep(SECONDS_BETWEEN_MESSAGES)

    def prepare(self) -> None:
        """Makes the queue before processes can race to, and so shows that the broker can be reached."""
        try:
            with self.celery.connection_for_write() as connection:
                connection.default_channel.queue_declare(self.celery.conf.task_default_queue)
        except Exception as error:
            cause = str(error).splitlines()[0]
            raise Unavailable(f"Cannot reach the broker (RIMSCREEN_BROKER_URL): {cause}") from error

    def tidy(self) -> None:
        """The embedded broker never deletes the messages that it has delivered."""
        if self.scratch:
            try:
                with closing(sqlite3.connect(self.scratch)) as connection, connection:
                    connection.execute("DELETE FROM kombu_message WHERE NOT visible")
            except sqlite3.OperationalError as error:
                raise Unavailable(f"Cannot use the broker (RIMSCREEN_DATA): {error}.") from error
