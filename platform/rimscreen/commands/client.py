"""Calls to the API, for commands that run away from the server."""

from typing import Any

import requests
from requests.adapters import HTTPAdapter
from urllib3 import Retry

from rimscreen.core.problems import Problem, Unavailable
from rimscreen.core.settings import Settings

SECONDS_TO_CONNECT, SECONDS_TO_ANSWER = 5, 120
RETRIES = 10


class Client:
    def __init__(self, settings: Settings) -> None:
        if settings.token is None:
            raise Problem("Set RIMSCREEN_TOKEN. `rimscreen token NAME` on the server prints one.")
        self.url = settings.base_url
        self.session = requests.Session()
        self.session.headers["Authorization"] = f"Bearer {settings.token.get_secret_value().strip()}"
        # Proxies and certificates are looked up once, since doing it for each call slows a large upload.
        self.environment = self.session.merge_environment_settings(self.url, {}, None, None, None)
        self.session.trust_env = False
        self.repeats = 0

    def ride_out_outages(self) -> None:
        """From now on, retry for about a minute. Only for calls that do no harm if made twice."""
        retry = Retry(
            total=RETRIES,
            backoff_factor=0.5,
            backoff_max=10,
            status_forcelist=[502, 503, 504],
            allowed_methods=None,
            raise_on_status=False,
        )
        self.session.mount(self.url, HTTPAdapter(max_retries=retry))
        self.repeats = RETRIES

    def call(self, method: str, path: str, *, slow: bool = False, **options: Any) -> Any:
        """A slow call waits for its answer for as long as it takes."""
        try:
            timeout = SECONDS_TO_CONNECT, None if slow else SECONDS_TO_ANSWER
            response = self._answer_to(method, f"{self.url}/api/v1/{path}", timeout=timeout, **options)
            answer = response.json()
        except requests.JSONDecodeError:
            raise Unavailable(
                f"{self.url} (RIMSCREEN_URL) answered {response.status_code}, not as Rimscreen does."
            ) from None
        except requests.RequestException as error:
            raise Unavailable(f"Cannot reach {self.url} (RIMSCREEN_URL): {type(error).__name__}.") from error
        if not response.ok:
            detail = answer.get("detail") or ""
            if answer.get("code") == "which_columns":  # its examples would put patients in a log
                detail = f"Its headings: {', '.join(filter(None, answer['detail']['headings']))}."
            message = f"{answer.get('message')} {detail}".strip()
            raise Problem(f"The server answered {response.status_code}: {message}", code=answer.get("code"))
        return answer

    def _answer_to(self, method: str, url: str, **options: Any) -> requests.Response:
        """The adapter's retries stop at the headers, so an answer that is cut off is asked for again here."""
        for _ in range(self.repeats):
            try:
                return self.session.request(method, url, **self.environment, **options)
            except requests.exceptions.ChunkedEncodingError:
                if file := options.get("data"):
                    file.seek(0)
        return self.session.request(method, url, **self.environment, **options)
