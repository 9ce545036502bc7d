import os
import subprocess

import pytest

from core.files import path_inside, put_record, read_inside, remove_inside, remove_tree, write_inside

OBSTACLES = [
    "true",
    "ln -s ../outside memory",
    "touch memory",
    "mkfifo memory",
    "mkdir memory; ln -s ../../outside/plan memory/plan",
    "mkdir memory; ln ../outside/plan memory/plan",
    "mkdir memory; mkfifo memory/plan",
    "mkdir -p memory/plan/a/b; ln -s $PWD/../outside memory/plan/a/c; chmod 0 memory/plan/a/b memory/plan memory .",
]


@pytest.fixture
def root(tmp_path):
    (tmp_path / "root").mkdir()
    (tmp_path / "outside").mkdir()
    (tmp_path / "outside/plan").write_text("private")
    yield tmp_path / "root"
    assert [path.read_text() for path in (tmp_path / "outside").iterdir()] == ["private"]


def plant(root, command):
    subprocess.run(command, shell=True, cwd=root, check=True)


@pytest.mark.parametrize("obstacle", OBSTACLES)
def test_writing_replaces_what_is_in_the_way(root, obstacle):
    plant(root, obstacle)
    write_inside(root, "memory/plan", b"steps")
    assert read_inside(root, "memory/plan", 4) == b"step"
    assert [path.name for path in (root / "memory").iterdir()] == ["plan"]


@pytest.mark.parametrize("obstacle", [obstacle for obstacle in OBSTACLES if "ln ../" not in obstacle])
def test_only_regular_files_are_read(root, obstacle):
    plant(root, obstacle)
    assert read_inside(root, "memory/plan", 100) is None
    remove_tree(root)
    assert not root.exists()


@pytest.mark.parametrize("obstacle", OBSTACLES[4:])
def test_removing_prunes_the_empty_parent(root, obstacle):
    plant(root, obstacle)
    remove_inside(root, "memory/plan")
    assert not list(root.iterdir())


def test_removing_spares_neighbours_and_what_lies_behind_a_link(root):
    plant(root, "mkdir memory; touch memory/plan memory/notes; ln -s ../outside link")
    for name in ("memory/plan", "link/plan", "missing/plan"):
        remove_inside(root, name)
    assert [path.name for path in (root / "memory").iterdir()] == ["notes"]


def test_a_path_may_wander_but_not_leave(root, tmp_path):
    write_inside(root, "a/report", b"text")
    for name in ("./a/report", "a/../a/report", str(root / "a/report")):
        assert read_inside(root, name, 100) == b"text" and path_inside(root, name) == "a/report"
    for name in ("../outside/plan", str(tmp_path / "outside/plan"), "", ".", "a", "a\0", "\ud800", "x" * 5000):
        assert read_inside(root, name, 100) is None
    with pytest.raises(ValueError, match="not inside"):
        write_inside(root, "../outside/plan", b"")


def test_a_tree_deeper_than_the_stack_is_removed(root):
    folder = os.open(root, os.O_RDONLY)
    for _ in range(1100):
        os.mkdir("deep", dir_fd=folder)
        parent, folder = folder, os.open("deep", os.O_RDONLY, dir_fd=folder)
        os.close(parent)
    os.close(folder)
    remove_tree(root)
    remove_tree(root)
    assert not root.exists()


def test_a_record_holds_its_last_content_whatever_its_size_and_follows_no_link(root):
    (root / "record").symlink_to("../outside/plan")
    for content in (b"7 bytes", b"another", b"few", b"many more"):
        put_record(root, "record", content)
        assert (root / "record").read_bytes() == content
    assert (root / "../outside/plan").read_text() == "private"
