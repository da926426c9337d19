"""Python runs this in each process that has this folder on its path. See `tests/service/faults.py`.

No known file crashes or hangs the real decoders, so a word at a file's end says what they should do.
"""

import ctypes
import os
import resource
import sys
import time
from pathlib import Path


def _after_mishaps(data, gate):
    if data.endswith(b"crash"):
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        Path(f"crash-{os.getpid()}").touch()
        ctypes.string_at(0)
    if data.endswith(b"hang"):
        Path(f"hang-{os.getpid()}").touch()
        ctypes.PyDLL(None).sleep(3600)  # in C, and holding the interpreter's lock
    if data.endswith(b"raise"):
        raise ValueError(data[-20:])
    if data.endswith(gate.encode()) and not Path(f"{gate}.open").exists():
        Path(f"{gate}-{os.getpid()}").touch()
        while not Path(f"{gate}.open").exists():
            time.sleep(0.05)
    return data


if "rimscreen_workers" in sys.orig_argv:
    from celery import signals

    from rimscreen_models.analyser import Analyser
    from rimscreen_workers import fetching
    from rimscreen_workers.app import _stopping, app

    def decode(data, real=fetching.decode):
        if data.endswith(b"stop"):
            Path(f"stop-{os.getpid()}").touch()
            while not _stopping[0]:
                time.sleep(0.05)
        if data.endswith(b"poison") and not Path("poisoned").exists():
            Path("poisoned").write_text(str(os.getpid()))
        return real(_after_mishaps(data, "worker"))

    def read_all(analyser, pictures, real=Analyser.read_all):
        """As with CUDA, one error spoils every later call in its process. A dead card spoils them all."""
        poisoned = Path("poisoned").exists() and Path("poisoned").read_text() == str(os.getpid())
        if poisoned or Path("dead-card").exists():
            raise RuntimeError("CUDA error: an illegal memory access was encountered\nMore advice")
        return real(analyser, pictures)

    @signals.task_received.connect
    def note(request, **_):
        with Path("tasks").open("a") as tasks:
            print(request.name, file=tasks)

    fetching.decode, Analyser.read_all = decode, read_all
    app.conf.task_time_limit = int(os.environ.get("SECONDS_TO_HANG", app.conf.task_time_limit))
elif "rimscreen.web" in sys.orig_argv:
    from rimscreen.intake import reception

    def examine(arrival, file, real=reception.examine):
        file.seek(0)
        if (data := file.read()).endswith((b"web", b"break")):
            _after_mishaps(data.replace(b"break", b"raise"), "web")
        real(arrival, file)

    reception.examine = examine
elif "upload" in sys.orig_argv:
    from rimscreen.commands import client

    client.RETRIES = int(os.environ.get("RETRIES", 30))
