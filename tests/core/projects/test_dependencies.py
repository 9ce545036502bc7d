import json
import venv

import pytest

from core.errors import UserError
from core.git.repository import Repository
from core.loop.task import Project
from core.projects.checkout import Checkout
from core.projects.dependencies import Dependencies
from core.sandbox.sandbox import Sandbox
from tests.support.harness import git
from tests.support.requirements import needs

FINDER = """
import importlib.util, sys
MAPPING = {'shop': 'PROJECT/src/shop.py'}
class Finder:
    def find_spec(name, *_):
        return importlib.util.spec_from_file_location(name, MAPPING[name]) if name in MAPPING else None
sys.meta_path.append(Finder)
"""
INSTALLS = {
    "path": {"shop.pth": "PROJECT/src\n"},
    "finder": {"__editable__.shop.pth": "import __editable___shop_finder\n", "__editable___shop_finder.py": FINDER},
    "copy": {
        "shop.py": "WHOSE = 'original'",
        "shop-1.dist-info/direct_url.json": json.dumps({"url": "file://PROJECT", "dir_info": {}}),
    },
}


def put(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
        (folder / name).chmod(0o755)


@pytest.fixture
def shop(tmp_path):
    put(path := tmp_path / "shop", {"src/shop.py": "WHOSE = 'original'", "web/till/index.js": "exports.a = 'original'"})
    git(path, "init", "-q")
    git(path, "add", "-A")
    git(path, "commit", "-qm", "Open")
    return path


@pytest.fixture
def opened(shop, tmp_path):
    async def open_site(setup=""):
        project, scratch = Project("shop", str(shop), setup=setup), tmp_path / "scratch"
        repository = Repository(tmp_path / "my loops/one", tmp_path / "history")
        await (checkout := Checkout(project, repository)).open("ralph/x")
        dependencies = Dependencies(project, repository.directory, scratch)
        await repository.open(dependencies.exclude)
        shell = (await Sandbox.open("auto", hidden=[])).shell(
            repository.directory, scratch, readable=dependencies.readable, hidden=checkout.hidden, env=dependencies.env
        )
        await dependencies.provide(shell)
        return shell, repository

    return open_site


async def changed(repository):
    await repository.checkpoint("Work")
    return await repository.changed_files("HEAD~")


@pytest.mark.parametrize(("name", "install"), [(".venv", "path"), ("venv", "finder"), (".venv", "copy")])
async def test_the_users_venv_runs_the_loops_code(shop, opened, name, install):
    venv.create(shop / name, symlinks=install != "copy")
    (packages,) = (shop / name).glob("lib/*/site-packages")
    put(packages, {file: text.replace("PROJECT", str(shop)) for file, text in INSTALLS[install].items()})
    put(packages, {"library.py": "import shop; print(shop.WHOSE)"})
    put(shop / name, {"bin/till": f"#!{shop / name}/bin/python\nimport library"})
    shell, repository = await opened()
    ran = await shell.run(f"sed -i s/original/loop/ src/shop.py; till; {name}/bin/till; python -m library")
    assert (ran.stdout.split(), ran.stderr) == (["loop"] * 3, "")
    await shell.run(f"echo >{packages}/library.py")
    assert "shop" in (packages / "library.py").read_text() and await changed(repository) == ["src/shop.py"]


@needs("node")
@pytest.mark.parametrize("link", ["../till", "{shop}/web/till"])
async def test_node_modules_lead_to_the_loops_workspace_packages(shop, opened, link):
    put(modules := shop / "web/node_modules", {"tool/cli.js": "#!/usr/bin/env node\nconsole.log(require('till').a)"})
    (modules / "till").symlink_to(link.format(shop=shop))
    (modules / ".bin").mkdir()
    (modules / ".bin/tool").symlink_to("../tool/cli.js")
    shell, repository = await opened()
    ran = await shell.run("cd web; sed -i s/original/loop/ till/index.js; node_modules/.bin/tool; rm -r node_modules/*")
    assert ran.stdout == "loop\n" and (modules / "tool/cli.js").exists()
    assert await changed(repository) == ["web/till/index.js"]


async def test_what_the_agent_installed_stays_and_what_it_removed_comes_back(shop, opened):
    put(shop, {"node_modules/a": "", "web/node_modules/a": ""})
    shell, _ = await opened()
    await shell.run("touch node_modules/b; rm -r web/node_modules")
    await opened()
    assert (await shell.run("ls node_modules/b web/node_modules/a")).exit_code == 0


async def test_nothing_is_brought_through_a_link(shop, opened, tmp_path):
    put(shop, {"web/node_modules/a": ""})
    (outside := tmp_path / "outside").mkdir()
    shell, _ = await opened()
    await shell.run(f"rm -r web; ln -s {outside} web")
    await opened()
    assert not list(outside.iterdir())


async def test_the_set_up_command_runs_until_it_has_worked_once(opened):
    setup = "echo x >>runs; test $(wc -l <runs) -gt 1 || { echo No such package >&2; exit 4; }"
    with pytest.raises(UserError, match=r"exit code 4.*\nNo such package"):
        await opened(setup)
    await opened(setup)
    shell, _ = await opened(setup)
    assert (shell.directory / "runs").read_text() == "x\nx\n"
