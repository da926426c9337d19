import ssl


def trusting(authority: str | None) -> ssl.SSLContext:
    """Those PEM certificates alone, or with none, the machine's. The host's name is always checked."""
    return ssl.create_default_context(cadata=authority)
