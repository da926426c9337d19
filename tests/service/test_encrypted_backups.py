"""Backups that are encrypted to a public key."""

import gzip
import json

import pyrage
import pytest

from tests.service.clinic import embedded
from tests.service.photographs import fundus
from tests.service.test_backups import Place, assert_sound, contents, digest, erase, visit


@pytest.fixture
def keys(tmp_path):
    """Three, each with its file as `age-keygen` writes it."""
    made = {tmp_path / f"key{number}.txt": pyrage.x25519.Identity.generate() for number in range(3)}
    for path, key in made.items():
        path.write_text(f"# public key: {key.to_public()}\r\n{key}\r\n")
    return list(made.items())


def test_only_the_secret_key_restores_it_and_each_night_copies_only_what_is_new(
    clinic, admin, settings, analyser, keys, tmp_path
):
    (_, first), (spare_file, spare), (wrong_file, _) = keys
    folder, here = tmp_path / "backup", Place(settings, analyser)
    there = Place({"data": tmp_path / "restored"}, analyser)
    to_both = ["--encrypt-to", first.to_public(), "--encrypt-to", spare.to_public()]
    visit(admin, "Quill"), visit(admin, "leaves", 1)
    assert here.run("backup", folder, *to_both)[0] == 0

    def catalogue():
        (path,) = folder.glob("snapshots/*/objects.jsonl")
        entries = map(json.loads, path.read_text().splitlines())
        return {one["key"]: one["sha256"] for one in entries if one["key"].startswith("originals/")}

    before = catalogue()
    erase(clinic, admin, "leaves")
    visit(admin, "late", 2)
    assert here.run("backup", folder, *to_both, "--recheck")[0] == 0
    assert len(before.items() & catalogue().items()) == 2
    files = [*folder.glob("objects/*/*"), *folder.glob("snapshots/*/*.gz")]
    assert {path.read_bytes()[:21] for path in files} == {b"age-encryption.org/v1"}
    assert not {path.name for path in files} & set(before.values()) - set(catalogue().values())
    (patients,) = folder.glob("snapshots/*/patients.jsonl.gz")
    assert b"Quill" in gzip.decompress(pyrage.decrypt(patients.read_bytes(), [first]))
    assert digest(fundus("R")) not in {path.name for path in files}

    assert there.run("restore", folder, "--check")[0] == 0
    assert "--key FILE" in there.refusal("restore", folder)
    assert "does not open" in there.refusal("restore", folder, "--key", wrong_file)
    assert there.tables() == []
    restored = there.restore(folder, "--key", spare_file)
    assert contents(restored.programme) == contents(clinic.programme)
    assert_sound(restored)
    for place in (here, there):
        place.programme.database.engine.dispose()


@embedded
def test_a_folder_never_mixes_keys_or_falls_back_to_none(clinic, admin, settings, analyser, keys, tmp_path):
    (key_file, key), (_, other), _ = keys
    here, plain, sealed = Place(settings, analyser), tmp_path / "plain", tmp_path / "sealed"
    said = here.refusal("backup", sealed, "--encrypt-to", key)
    assert "public key" in said and str(key) not in said
    assert here.run("backup", plain)[0] == here.run("backup", sealed, "--encrypt-to", key.to_public())[0] == 0
    assert json.loads((plain / "backup.json").read_text())["format"] == 1
    assert "is not encrypted" in here.refusal("backup", plain, "--encrypt-to", key.to_public())
    assert "is not encrypted" in here.refusal("restore", plain, "--check", "--key", key_file)
    assert "is encrypted to" in here.refusal("backup", sealed)
    assert "is encrypted to" in here.refusal("backup", sealed, "--encrypt-to", other.to_public())
    assert "not an age key file" in here.refusal("restore", sealed, "--key", sealed / "public-keys.txt")
    (sealed / "public-keys.txt").unlink()
    assert "public-keys.txt" in here.refusal("backup", sealed)
