"""A real Orthanc archive, with DICOMweb, on free ports.

Orthanc cannot be told which address to bind, so it is told to refuse every peer that is not on loopback.
"""

import json
import os
import shutil
from pathlib import Path

import requests

from tests.needs import lacking
from tests.service.servers import PATIENCE, Server, free_port

DICOMWEB = Path("/usr/share/orthanc/plugins/libOrthancDicomWeb.so")


class Orthanc(Server):
    """`with Orthanc(folder) as archive`. It knows `callers`, and keeps its files through `stopped()`."""

    def __init__(self, folder, ae_title="ARCHIVE", callers=("RIMSCREEN",), **settings):
        if not DICOMWEB.exists():
            lacking("orthanc-dicomweb is not installed; see docs/development.md")
        self.ae_title, self.dicom_port, port = ae_title, free_port(), free_port()
        self.url = f"http://127.0.0.1:{port}"
        self.dicom_url = f"dicom://{ae_title}@127.0.0.1:{self.dicom_port}"
        self.session = requests.Session()
        self.session.trust_env = False
        folder.mkdir(parents=True, exist_ok=True)
        defaults = {
            "StorageDirectory": str(folder / "storage"),
            "IndexDirectory": str(folder / "storage"),
            "Plugins": [str(DICOMWEB)],
            "HttpPort": port,
            "RemoteAccessAllowed": False,
            "DicomAet": ae_title,
            "DicomPort": self.dicom_port,
            "DicomCheckCalledAet": True,
            "DicomCheckModalityHost": True,
            "DicomAlwaysAllowEcho": False,
            "DicomAlwaysAllowStore": False,
            # It never calls these, so their port does not matter.
            "DicomModalities": {title: [title, "127.0.0.1", 1] for title in callers},
        }
        (folder / "orthanc.json").write_text(json.dumps(defaults | settings))
        super().__init__(
            [shutil.which("Orthanc", path="/usr/sbin") or "Orthanc", folder / "orthanc.json"],
            lambda: self.session.get(f"{self.url}/system", timeout=5).ok,
            env=os.environ | {"TCP_NODELAY": "1"},  # or DCMTK waits 40 ms for each answer
        )

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()

    def call(self, method, path, **options):
        """Its REST API. The answer is JSON, or else bytes."""
        response = self.session.request(method, f"{self.url}/{path}", timeout=PATIENCE, **options)
        assert response.ok, response.text
        return response.json() if "json" in response.headers.get("Content-Type", "") else response.content

    def add(self, data):
        """Stores a DICOM file, and returns Orthanc's id for it."""
        return self.call("POST", "instances", data=data)["ID"]

    def files(self):
        """The bytes of every instance that it holds."""
        return [self.call("GET", f"instances/{one}/file") for one in self.call("GET", "instances")]

    def store_to(self, port, ids, ae_title="RIMSCREEN"):
        """Sends those instances by C-STORE to a port on loopback."""
        self.call("PUT", "modalities/peer", json={"AET": ae_title, "Host": "127.0.0.1", "Port": port})
        return self.call("POST", "modalities/peer/store", json={"Resources": ids})

    def stow_to(self, url, token, ids):
        """Sends those instances by STOW-RS."""
        server = {"Url": url, "HttpHeaders": {"Authorization": f"Bearer {token}"}}
        self.call("PUT", "dicom-web/servers/peer", json=server)
        return self.call("POST", "dicom-web/servers/peer/stow", json={"Resources": ids})
