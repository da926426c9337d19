"""The bytes that a photograph takes: `python -m benchmarks.storage FOLDER_OF_JPEGS`.

Each visit has two photographs, and is uploaded, analysed and graded twice, with its audit trail.
"""

import argparse
import tempfile
from collections import Counter
from pathlib import Path

import sqlalchemy as sa

from rimscreen.backups.backup import back_up
from rimscreen.core.programme import Programme
from rimscreen.core.settings import Settings
from rimscreen.trail.chain import seal
from rimscreen_models.analyser import Analyser
from tests.service.clinic import Clinic
from tests.service.grading import Team, grade
from tests.service.servers import Services

SIZES = {
    "sqlite": "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size",
    "postgresql": "SELECT sum(pg_total_relation_size(relid)) FROM pg_stat_user_tables",
}


def database_bytes(programme: Programme) -> int:
    with programme.database.read() as db:
        return int(db.scalar(sa.text(SIZES[programme.database.engine.dialect.name])))


def measure(programme: Programme, originals: list[Path], visits: int, backup: Path) -> Counter:
    programme.prepare()
    clinic = Clinic(programme, Analyser(programme.bundle))
    admin, team, sizes = clinic.user("admin"), Team(clinic), Counter()
    # Tables take their first pages at once, so the first visits are not counted.
    for number in range(-len(originals), visits):
        if number == 0:
            sizes["database"] = -database_bytes(programme)
        data = originals[number % len(originals)].read_bytes()
        files = {f"{number}_{eye}.jpg": data + f"{number}{eye}".encode() for eye in ("OD", "OS")}
        admin.upload(files, patient_id=f"P{number:07}", visit_date="2024-03-01")
        clinic.analyse()
        grade(team.first)
        grade(team.second)
        seal(programme)
    sizes["database"] += database_bytes(programme)
    sizes["database"] //= 2 * visits

    photographs = 2 * (visits + len(originals))
    for folder in ("originals", "pictures"):
        stored = sum(len(programme.objects.get(key)) for key in programme.objects.keys(folder))
        sizes[folder] = stored // photographs
    manifest = back_up(programme, backup).manifest
    sizes["rows in a backup"] = (
        sum(path.stat().st_size for path in backup.glob("snapshots/*/*")) // photographs
    )
    sizes["rows, by count"] = sum(manifest.rows.values()) // photographs
    return sizes


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--visits", type=int, default=95)
    arguments = parser.parse_args()
    originals = sorted(arguments.folder.glob("*.jpg"))
    with Services() as services, tempfile.TemporaryDirectory() as name:
        for stack, urls in (("embedded", {}), ("scale", services.start().new_installation())):
            programme = Programme(Settings(data=Path(name, "data"), **urls))
            for what, size in measure(programme, originals, arguments.visits, Path(name, stack)).items():
                print(f"{stack:10}{what:20}{size:10,}", flush=True)


if __name__ == "__main__":
    main()
