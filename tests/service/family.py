"""A process and all that it started, as Linux's /proc shows them."""

import os
import re
from contextlib import suppress
from pathlib import Path


def children(pid):
    found = []
    with suppress(OSError):
        for thread in Path(f"/proc/{pid}/task").iterdir():
            found += map(int, (thread / "children").read_text().split())
    return sorted(found)


def family(pid):
    return [pid, *(member for child in children(pid) for member in family(child))]


def is_alive(pid):
    with suppress(OSError):
        return "State:\tZ" not in Path(f"/proc/{pid}/status").read_text()
    return False


def part(pid, module):
    """The child of a `rimscreen` command that runs `python -m MODULE`."""
    (child,) = (one for one in children(pid) if module.encode() in Path(f"/proc/{one}/cmdline").read_bytes())
    return child


def cpu_seconds(pid):
    """With that of its children, living or ended."""
    ticks = 0
    for member in family(pid):
        with suppress(OSError):
            ticks += sum(map(int, Path(f"/proc/{member}/stat").read_text().rsplit(")", 1)[1].split()[11:15]))
    return ticks / os.sysconf("SC_CLK_TCK")


def megabytes(pid, peak=False):
    status = Path(f"/proc/{pid}/status").read_text()
    return round(int(re.findall(rf"{'VmHWM' if peak else 'VmRSS'}:\s+(\d+)", status)[0]) * 1024 / 1e6)
