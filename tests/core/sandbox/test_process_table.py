import os
import shutil
import subprocess

import psutil
import pytest

from core.sandbox import process_table


@pytest.mark.parametrize("read", [process_table.process_table, process_table._from_psutil])
def test_it_has_a_childs_parent_and_memory_whatever_its_name(read, tmp_path):
    (program := tmp_path / "a) 1 (b").symlink_to(shutil.which("cat"))
    with subprocess.Popen(["cat"], executable=program, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as child:
        os.write(child.stdin.fileno(), b"up\n")
        child.stdout.readline()
        table = {entry.pid: entry for entry in read()}
    assert table[child.pid].parent == os.getpid()
    assert table[os.getpid()].resident == pytest.approx(psutil.Process().memory_info().rss, rel=0.2)
