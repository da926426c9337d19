"""Talking to a FHIR R4 server."""

import json
from typing import Any
from urllib.parse import quote_plus

import requests
from requests.adapters import HTTPAdapter
from requests.auth import AuthBase

from rimscreen.deliveries.faults import NotTaken, Unreachable
from rimscreen.deliveries.fhir_resources import MEDIA_TYPE
from rimscreen.deliveries.tls import trusting
from rimscreen.records.tables.deliveries import ResultDestination

TIMEOUTS = 10, 60  # to connect, and to answer
LONGEST_REASON = 300


class _Trusting(HTTPAdapter):
    def __init__(self, authority: str | None) -> None:
        super().__init__()
        self.context = trusting(authority)

    def build_connection_pool_key_attributes(self, *arguments: Any, **options: Any) -> Any:
        host, _ = super().build_connection_pool_key_attributes(*arguments, **options)
        return host, {"ssl_context": self.context, "cert_reqs": "CERT_REQUIRED"}

    def cert_verify(self, *_: Any, **__: Any) -> None:
        """It would add the library's own list of authorities."""


class _Bearer(AuthBase):
    """Given even with no token, or a `.netrc` file would supply credentials."""

    def __init__(self, token: str | None) -> None:
        self.token = token

    def __call__(self, request: requests.PreparedRequest) -> requests.PreparedRequest:
        if self.token:
            request.headers["Authorization"] = f"Bearer {self.token}"
        return request


class FhirLink(requests.Session):
    def __init__(self, destination: ResultDestination) -> None:
        super().__init__()
        self.destination = destination
        self.mount("https://", _Trusting(destination.authority))
        self.headers["Accept"] = MEDIA_TYPE

    def log_in(self) -> None:
        user, secret = self.destination.user_name, self.destination.secret
        if not (user and secret):
            self.auth = _Bearer(secret)
        elif not self.destination.token_url:
            self.auth = user.encode(), secret.encode()  # type: ignore[assignment]
        else:
            answer = self.ask(
                "POST",
                self.destination.token_url,
                data={"grant_type": "client_credentials"},
                auth=(quote_plus(user), quote_plus(secret)),
                headers={"Accept": "application/json"},
            )
            if not isinstance(token := _content(answer).get("access_token"), str):
                raise Unreachable(f"The token URL gave no token (HTTP {answer.status_code}).")
            self.auth = _Bearer(token)

    def ask(self, method: str, url: str, **options: Any) -> requests.Response:
        """It follows no redirect, which could take a result or a password elsewhere."""
        try:
            answer = self.request(method, url, timeout=TIMEOUTS, allow_redirects=False, **options)
        except requests.exceptions.SSLError:
            raise Unreachable("The server's certificate is not trusted, or is for another name.") from None
        except requests.RequestException:
            raise Unreachable("The server cannot be reached, or did not answer.") from None
        status = answer.status_code
        if status == 401:
            raise Unreachable("The server did not accept the credentials (HTTP 401).")
        if status in (429, 502, 503, 504):
            raise Unreachable(f"The server is busy or out of service (HTTP {status}).")
        if 300 <= status < 400:
            raise Unreachable(f"The server points to another address (HTTP {status}). Check the URL.")
        return answer

    def transact(self, bundle: dict[str, Any]) -> list[str]:
        """Returns where it has put each entry."""
        headers = {"Content-Type": f"{MEDIA_TYPE}; charset=utf-8", "Prefer": "return=minimal"}
        answer = self.ask("POST", self.destination.url, data=json.dumps(bundle).encode(), headers=headers)
        content = _content(answer)
        if not answer.ok:
            raise NotTaken(f"The server refused it (HTTP {answer.status_code}). {_why(content)}".strip())
        # A login page, or a server that only stores the bundle, also answers 200.
        if content.get("type") != "transaction-response":
            raise NotTaken("The answer was not a FHIR transaction's, so it may not have been stored.")
        responses = [
            one for entry in _listed(content, "entry") if isinstance(one := entry.get("response"), dict)
        ]
        for response in responses:
            if not (status := str(response.get("status"))).startswith("2"):
                raise NotTaken(f"The server refused a part of it ({status[:40]}).")
        return [str(one.get("location")) for one in responses]

    def birth_date_of(self, patient: str) -> str:
        """Perhaps only a year or a month. It is empty if the server does not tell."""
        return str(_content(self.ask("GET", f"{self.destination.url}/{patient}")).get("birthDate") or "")


def try_server(destination: ResultDestination) -> str:
    with FhirLink(destination) as link:
        link.log_in()
        answer = link.ask("GET", f"{destination.url}/metadata")
        statement = _content(answer)
        if statement.get("resourceType") != "CapabilityStatement":
            raise Unreachable(
                f"That is not a FHIR server's base URL (HTTP {answer.status_code} for metadata)."
            )
        if not (version := str(statement.get("fhirVersion"))[:12]).startswith("4."):
            raise Unreachable(f"The server speaks FHIR {version}, and Rimscreen sends R4.")
        # Anyone may read the statement, so this is what tries the credentials.
        search = {"request": {"method": "GET", "url": "DiagnosticReport?identifier=rimscreen-test"}}
        try:
            link.transact({"resourceType": "Bundle", "type": "transaction", "entry": [search]})
        except NotTaken as fault:
            raise Unreachable(f"It speaks FHIR {version}, but a trial search failed. {fault}") from None
    return f"The server speaks FHIR {version}, and takes transactions from Rimscreen."


def _content(answer: requests.Response) -> dict[str, Any]:
    try:
        content = answer.json()
    except ValueError:
        return {}
    return content if isinstance(content, dict) else {}


def _listed(content: dict[str, Any], name: str) -> list[dict[str, Any]]:
    found = content.get(name)
    return [one for one in found if isinstance(one, dict)] if isinstance(found, list) else []


def _why(outcome: dict[str, Any]) -> str:
    """Errors first, or a validator's many warnings would crowd them out."""
    said = []
    for issue in sorted(
        _listed(outcome, "issue"), key=lambda one: one.get("severity") not in ("fatal", "error")
    ):
        details = issue.get("details")
        said += [issue.get("diagnostics"), details.get("text") if isinstance(details, dict) else None]
    return " ".join(map(str, filter(None, said)))[:LONGEST_REASON]
