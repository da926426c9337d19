"""The worker process that `rimscreen serve` and `rimscreen worker` start. Its argument is the pool's size."""

import sys
import threading
import warnings

from rimscreen.core.programme import Programme
from rimscreen.operations.heartbeats import beating
from rimscreen.serving.processes import start_as_child
from rimscreen_workers.app import POOL_KEY, app
from rimscreen_workers.watchdog import restart_when_stuck

start_as_child()
# Its advice to root names an option that our commands do not have.
warnings.filterwarnings("ignore", "You're running the worker with superuser privileges")
threading.Thread(target=restart_when_stuck, daemon=True).start()
with beating(Programme(), POOL_KEY, int(sys.argv[1])):
    # Prefork is the only pool that enforces time limits.
    app.start(
        [
            "--quiet",
            "worker",
            "--pool=prefork",
            f"--concurrency={sys.argv[1]}",
            "--without-gossip",
            "--without-mingle",
            "--without-heartbeat",
        ]
    )
