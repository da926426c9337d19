"""Talking to an OpenID Connect provider: the code flow, with PKCE. Call nothing here in a transaction."""

import hmac
import secrets
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import requests
from authlib.common.errors import AuthlibBaseError
from authlib.integrations.base_client import BaseApp, FrameworkIntegration, OAuth2Mixin, OpenIDMixin
from authlib.integrations.requests_client import OAuth2Session
from pydantic import BaseModel

from rimscreen.accounts.providers import is_safe_address
from rimscreen.accounts.tables import Provider
from rimscreen.core.problems import Problem

SECONDS_TO_ANSWER = 10
SECONDS_TO_LOG_IN = 15 * 60
SECONDS_BETWEEN_CLOCKS = 60
ENDPOINTS = ("authorization_endpoint", "token_endpoint", "jwks_uri")


class Errand(BaseModel):
    """What a browser keeps while it is away at the provider."""

    state: str
    nonce: str
    code_verifier: str
    redirect_uri: str
    began: float

    def awaits(self, state: str) -> bool:
        in_time = time.time() - self.began < SECONDS_TO_LOG_IN
        return in_time and hmac.compare_digest(self.state.encode(), state.encode())


@dataclass(frozen=True)
class Vouched:
    """A person, as the provider tells of them. Only the issuer and the subject say who they are."""

    issuer: str
    subject: str
    name: str
    full_name: str
    groups: frozenset[str]


class OpenIdClient(OAuth2Mixin[requests.Response], OpenIDMixin, BaseApp[requests.Response]):
    client_cls = OAuth2Session


def begin(provider: Provider, redirect_uri: str) -> tuple[str, Errand]:
    """Where to send the browser. Clinics share computers, so the provider must ask who is there each time."""
    with _talking_to(provider) as client:
        made = client.create_authorization_url(redirect_uri, prompt="login", max_age=0)
    return made["url"], Errand(**made, redirect_uri=redirect_uri, began=time.time())


def finish(provider: Provider, errand: Errand, answer: Mapping[str, str]) -> Vouched:
    """`answer` is the query with which the browser came back, and whose state the errand awaits."""
    if "code" not in answer:
        raise Problem(f"The provider did not log you in ({answer.get('error', 'no code')[:60]}).")
    with _talking_to(provider) as client:
        issuer = client.server_metadata["issuer"]
        if answer.get("iss", issuer) != issuer:
            raise Problem("The answer came from another issuer.")
        token = client.fetch_access_token(
            errand.redirect_uri, code=answer["code"], code_verifier=errand.code_verifier
        )
        signed = client.parse_id_token(token, errand.nonce, leeway=SECONDS_BETWEEN_CLOCKS)
        if not (signed and signed["sub"]):
            raise Problem("The provider sent no ID token.")
        if (signed.get("auth_time") or errand.began) < errand.began - SECONDS_BETWEEN_CLOCKS:
            raise Problem("The provider did not ask who you are, or its clock is wrong.")
        claims = dict(signed)
        lacks_some = _claim(claims, provider.groups_claim) is None or not _name_in(claims)
        if lacks_some and "userinfo_endpoint" in client.server_metadata:
            # Authlib checks that the answer is about the same subject.
            claims = client.userinfo(token={**token, "userinfo": signed}) | claims
    groups = _claim(claims, provider.groups_claim) or []
    return Vouched(
        issuer=provider.issuer,
        subject=claims["sub"],
        name=_name_in(claims) or claims["sub"],
        full_name=str(claims.get("name") or ""),
        groups=frozenset(map(str, groups if isinstance(groups, list) else [groups])),
    )


def check(provider: Provider, redirect_uri: str) -> str:
    """All that can be tested without a person."""
    with _talking_to(provider) as client:
        if not client.fetch_jwk_set()["keys"]:
            raise Problem("The provider publishes no key to check its tokens with.")
        try:
            client.fetch_access_token(redirect_uri, code="test", code_verifier=secrets.token_urlsafe(48))
        except AuthlibBaseError as error:
            if error.error != "invalid_grant":  # as it should say of a made-up code
                raise
    return "The provider answers, publishes its keys, and does not refuse the client id and secret."


def _name_in(claims: Mapping[str, Any]) -> str:
    return str(claims.get("preferred_username") or claims.get("email") or "")


def _claim(claims: Mapping[str, Any], path: str) -> object:
    """A claim's own name may have dots too, as a URL has."""
    outer, _, rest = path.partition(".")
    if path not in claims and isinstance(claims.get(outer), dict):
        return _claim(claims[outer], rest)
    return claims.get(path)


@contextmanager
def _talking_to(provider: Provider) -> Iterator[OpenIdClient]:
    """Its description and keys are fetched each time: logins are few, and no key is then out of date."""
    try:
        metadata = _description_of(provider)
        methods = metadata.get("token_endpoint_auth_methods_supported") or ["client_secret_basic"]
        method = "client_secret_basic" if "client_secret_basic" in methods else "client_secret_post"
        client = OpenIdClient(
            FrameworkIntegration("provider"),
            client_id=provider.client_id,
            client_secret=provider.client_secret,
            client_kwargs={
                "scope": provider.scopes,
                "code_challenge_method": "S256",
                "token_endpoint_auth_method": method,
                "default_timeout": SECONDS_TO_ANSWER,
            },
        )
        client.server_metadata = metadata
        yield client
    except AuthlibBaseError as error:
        if error.error in ("invalid_client", "unauthorized_client"):
            raise Problem("The provider refuses Rimscreen's client id or secret.") from None
        raise Problem(f"The login was refused ({str(error)[:200]}).") from None
    except requests.exceptions.SSLError:
        raise Problem("The provider's TLS certificate is not one that this server trusts.") from None
    except (requests.ConnectionError, requests.Timeout):
        raise Problem("The provider cannot be reached.") from None
    except requests.HTTPError as error:
        raise Problem(f"The provider answered with an error ({str(error)[:200]}).") from None
    except (requests.RequestException, ValueError, KeyError, TypeError):
        raise Problem("The provider's answer is not OpenID Connect. Check the issuer.") from None


def _description_of(provider: Provider) -> dict[str, Any]:
    base = provider.issuer.rstrip("/")
    answer = requests.get(f"{base}/.well-known/openid-configuration", timeout=SECONDS_TO_ANSWER)
    answer.raise_for_status()
    metadata = dict(answer.json())
    if str(metadata["issuer"]).rstrip("/") != base:
        raise Problem(
            f"The provider calls itself {str(metadata['issuer'])[:200]}, so give that as the issuer."
        )
    addresses = [answer.url, *(metadata[name] for name in ENDPOINTS), metadata.get("userinfo_endpoint", base)]
    if not all(is_safe_address(str(one)) for one in addresses):
        raise Problem("The provider names an address that does not begin with https://.")
    return metadata
