"""The DICOM listener's certificate."""

import ssl

from rimscreen.core.problems import Problem
from rimscreen.core.settings import Settings


def dicom_context(settings: Settings) -> ssl.SSLContext | None:
    """None if the listener is to speak plain TCP."""
    if settings.dicom_certificate is None:
        if settings.dicom_key or settings.dicom_client_ca:
            raise Problem("Set RIMSCREEN_DICOM_CERTIFICATE too, or the listener would not use TLS.")
        return None
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.minimum_version = ssl.TLSVersion.TLSv1_2
    try:
        # With no password given, OpenSSL would wait for one at a terminal that nobody watches.
        context.load_cert_chain(settings.dicom_certificate, settings.dicom_key, password="")
    except OSError as error:
        raise Problem(
            "RIMSCREEN_DICOM_CERTIFICATE and RIMSCREEN_DICOM_KEY must name a certificate and its key, "
            f"in PEM and with no password: {error.strerror}."
        ) from error
    if settings.dicom_client_ca:
        context.verify_mode = ssl.CERT_REQUIRED
        try:
            context.load_verify_locations(settings.dicom_client_ca)
        except OSError as error:
            raise Problem(f"Cannot read RIMSCREEN_DICOM_CLIENT_CA: {error.strerror}.") from error
    return context
