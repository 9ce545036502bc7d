"""Copying an install from one loop to another."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from core.projects import fingerprints, kept_installs
from core.projects.install_inputs import is_built_from_sources
from core.projects.installed_files import InstalledFiles
from core.projects.kept_installs import MAX_INSTALLS, KeptInstalls
from tests.support.gate_projects import write_files


@pytest.fixture
def loop(tmp_path):
    def made(name, files=None):
        files = files or {}
        for kind in ("checkouts", "scratch"):
            (tmp_path / kind / name).mkdir(parents=True)
        write_files(tmp_path / "checkouts" / name, files)
        products = sorted({path.partition("/")[0] for path in files})
        return InstalledFiles(tmp_path / "checkouts" / name, tmp_path / "scratch" / name, products)

    return made


@pytest.fixture
def installs(tmp_path):
    return KeptInstalls(tmp_path / "kept")


def test_a_binary_is_relocated_only_to_a_path_of_the_same_length(loop, installs):
    first = loop("loop-1", {"env/lib.so": "\0/checkouts/loop-1/lib\0"})
    (first.directory / "env/home").symlink_to(first.scratch / "home")
    kept = installs.keep("key", first)
    assert kept.copy_to(second := loop("loop-2")) and not kept.copy_to(longer := loop("loop-33"))
    assert (second.directory / "env/lib.so").read_text() == "\0/checkouts/loop-2/lib\0"
    assert (second.directory / "env/home").readlink() == second.scratch / "home"
    assert not list(longer.directory.iterdir())


def test_a_link_in_the_new_checkout_is_not_followed(loop, installs, tmp_path):
    first = loop("loop-1", {"web/node_modules/a": "a"})
    kept = installs.keep("key", InstalledFiles(first.directory, first.scratch, ["web/node_modules"]))
    (outside := tmp_path / "outside").mkdir()
    ((second := loop("loop-2")).directory / "web").symlink_to(outside)
    assert not kept.copy_to(second) and not list(outside.iterdir())


def test_loops_that_keep_and_copy_at_once_get_one_whole_install_or_none(loop, installs, tmp_path):
    def keep_and_copy(number):
        installs.keep(str(number % 5), loop(f"from-{number}", {f"env/{n}": str(number) for n in range(20)}))
        kept, target = installs.find(map(str, range(5))), loop(f"to-{number}")
        is_copied = bool(kept and kept.copy_to(target))
        texts = [path.read_text() for path in target.directory.glob("env/*")]
        assert (len(texts), len(set(texts))) == ((20, 1) if is_copied else (0, 0))

    with ThreadPoolExecutor(4) as threads:
        list(threads.map(keep_and_copy, range(24)))
    keep_and_copy(24)
    assert (tmp_path / "checkouts/to-24/env").exists() and len(list(tmp_path.glob("kept/*"))) <= MAX_INSTALLS


def test_a_copy_that_broke_off_or_is_too_large_is_not_found(loop, installs, monkeypatch):
    files = loop("loop-1", {"env/a": "a" * 100})
    (installs.keep("key", files).folder / "manifest.json").unlink()
    monkeypatch.setattr(kept_installs, "MAX_BYTES", 99)
    assert not installs.keep("key", files) and not installs.find(["key"])


def origin(**dir_info):
    record = json.dumps({"url": "file:///shop", "dir_info": dir_info})
    return {".venv/pyvenv.cfg": "", ".venv/lib/python3/site-packages/a.dist-info/direct_url.json": record}


@pytest.mark.parametrize(
    ("files", "is_built"),
    [
        (origin(editable=True) | {"a.egg-info/PKG-INFO": ""}, False),
        (origin(), True),
        ({"package.json": '{"scripts": {"prepare": "husky"}}', "package-lock.json": ""}, False),
        ({"package.json": '{"scripts": {"postinstall": "prisma generate"}}'}, True),
        ({"dist/a.js": ""}, True),
    ],
)
def test_an_install_that_may_hold_the_projects_code_is_told_apart(loop, files, is_built):
    made = loop("loop-1", files)
    assert is_built_from_sources(made.directory, made.products, ["100644 0 0\tpackage.json"]) == is_built


def test_a_package_installed_on_the_machine_changes_its_fingerprint_and_bytecode_does_not(tmp_path):
    write_files(tmp_path, {"bin/python3": "", "lib/python3.11/site-packages/a/a.py": ""})
    before = fingerprints.of_machine(str(tmp_path / "bin"))
    write_files(tmp_path / "lib/python3.11/site-packages", {"__pycache__/b.pyc": "", "a/__pycache__/a.pyc": ""})
    assert fingerprints.of_machine(str(tmp_path / "bin")) == before
    write_files(tmp_path, {"lib/python3.11/site-packages/b-1.dist-info/METADATA": ""})
    assert fingerprints.of_machine(str(tmp_path / "bin")) != before
