"""One web process of `rimscreen serve` or `rimscreen web`, on the parent's socket."""

import gc
import socket
import sys

from rimscreen.serving.processes import start_as_child
from rimscreen.web.app import create_app
from rimscreen.web.server import Server

start_as_child()
server = Server(create_app(), socket.socket(fileno=int(sys.argv[1])))
gc.freeze()  # or a long list would make the collector walk through all that has been imported
# A thread waits this long for its turn after each query, while another takes in photographs.
sys.setswitchinterval(0.0005)
server.serve()
