"""Clinics' cameras run on Windows, so `score`, `upload` and `watch` are run without what it lacks."""

import os

from tests.service.clinic import embedded
from tests.service.photographs import dicom, fundus, zipped
from tests.service.servers import eventually

LIKE_WINDOWS = """
import os, signal, sys

for name in "fcntl", "grp", "pwd", "resource", "termios", "syslog", "gunicorn", "uvloop":
    sys.modules[name] = None
for name in "fork", "register_at_fork", "killpg", "setsid", "sched_getaffinity", "O_DIRECTORY", "O_NOFOLLOW":
    delattr(os, name)
for name in "SIGHUP", "SIGQUIT", "SIGALRM", "SIGUSR1", "SIGPIPE":
    delattr(signal, name)
print("Like Windows", file=sys.stderr)
"""


@embedded
def test_score_upload_and_watch_need_nothing_that_windows_lacks(installation, tmp_path):
    for folder in "day", "windows":
        (tmp_path / folder).mkdir()
    (tmp_path / "day" / "фото.jpg").write_bytes(fundus())
    (tmp_path / "day" / "b.dcm").write_bytes(dicom())
    (tmp_path / "more.zip").write_bytes(zipped({"c.jpg": fundus("R")}))
    (tmp_path / "windows" / "sitecustomize.py").write_text(LIKE_WINDOWS)
    installation.act_as("admin")
    installation.serve()
    paths = filter(None, [str(tmp_path / "windows"), os.environ.get("PYTHONPATH")])
    installation.environment |= {"PYTHONPATH": os.pathsep.join(paths), "PYTHONIOENCODING": "cp1252"}

    for command, count in (["score", "day"], 2), (["upload", "day", "more.zip", "--wait"], 3):
        done = installation.run(*command)
        assert "Like Windows" in done.stderr
        assert (done.stdout.count(",scored,"), "фото.jpg" in done.stdout) == (count, True)

    (tmp_path / "day" / "ещё.jpg").write_bytes(fundus(number=5))
    installation.start("watch", "day")
    eventually(lambda: installation.log.read_text().count("Sent a file") == 3)
    assert installation.get("reports/programme")["photographs"] == 4
