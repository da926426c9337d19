"""The web process that `rimscreen serve` and `rimscreen web` start: gunicorn, on the parent's socket."""

import sys

from gunicorn.app.wsgiapp import run

from rimscreen.serving.processes import start_as_child

descriptor, processes = sys.argv[1:]
start_as_child()
sys.argv[1:] = [
    "--config=python:rimscreen.web.hooks",  # and so not any gunicorn.conf.py in the current folder
    f"--bind=fd://{descriptor}",
    f"--workers={processes}",
    "--threads=8",
    "--timeout=120",
    "--graceful-timeout=20",
    "--limit-request-field_size=32768",  # a file's name comes in a header
    "--log-level=error",  # its warnings quote faulty requests
    "--no-control-socket",
    "rimscreen.web.app:create_app()",
]
run()
