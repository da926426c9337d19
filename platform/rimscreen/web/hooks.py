"""gunicorn's configuration file."""

import gc


def post_worker_init(_: object) -> None:
    gc.freeze()  # or a long list would make the collector walk through all that has been imported
