"""Reading a destination's URL."""

from dataclasses import dataclass
from urllib.parse import SplitResult, unquote, urlsplit

from rimscreen.core.problems import Problem
from rimscreen.records.tables.deliveries import DestinationKind

FORMS = "dicom://AE_TITLE@HOST:PORT, or a FHIR server's base URL, such as https://HOST/fhir"


@dataclass(frozen=True)
class DestinationAddress:
    kind: DestinationKind
    url: str  # with no password
    host: str
    port: int | None
    secure: bool
    user: str | None  # or an archive's AE title
    password: str | None = None


def address_of(url: str) -> DestinationAddress:
    """No message quotes it, since it may hold a password."""
    try:
        parts = urlsplit(url.strip())
        host, port = parts.hostname or "", parts.port
        host.encode("idna")
    except ValueError:
        raise Problem(f"The URL cannot be read. It should look like {FORMS}.") from None
    if parts.scheme not in ("dicom", "dicoms", "http", "https") or not host or " " in host or port == 0:
        raise Problem(f"The URL should look like {FORMS}.")
    if parts.query or parts.fragment:
        raise Problem("The URL must have no ? or # in it. In a password, write those as %3F and %23.")
    user, password = (unquote(one) if one else None for one in (parts.username, parts.password))
    if parts.scheme.startswith("dicom"):
        _check_archive(parts, user)
        return DestinationAddress(
            "dicom", parts._replace(path="").geturl(), host, port, parts.scheme == "dicoms", user
        )
    base = parts._replace(netloc=parts.netloc.rpartition("@")[2], path=parts.path.rstrip("/"))
    return DestinationAddress("fhir", base.geturl(), host, port, parts.scheme == "https", user, password)


def _check_archive(parts: SplitResult, title: str | None) -> None:
    if not (title and title.strip() and parts.port) or parts.password or parts.path.strip("/"):
        raise Problem("An archive's URL should look like dicom://AE_TITLE@HOST:PORT.")
    if len(title) > 16 or not (title.isascii() and title.isprintable()) or "\\" in title:
        raise Problem("An AE title has at most 16 plain letters, digits and signs, and no backslash.")
