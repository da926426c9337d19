"""One DICOM process of `rimscreen serve` or `rimscreen dicom`, on the parent's socket."""

import gc
import socket
import sys

from rimscreen.core.programme import Programme
from rimscreen.listener.server import DicomServer
from rimscreen.serving.processes import start_as_child

start_as_child()
server = DicomServer(Programme(), socket.socket(fileno=int(sys.argv[1])))
gc.freeze()  # pynetdicom runs the collector after every few associations
# A thread waits this long for its turn after each read from the network, while another commits a file.
sys.setswitchinterval(0.0005)
server.serve()
