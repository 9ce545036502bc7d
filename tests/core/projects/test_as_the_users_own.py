"""A checkout follows the user's refs and rules, and keeps what cannot go on the branch."""

import os
import subprocess

import pytest

from core.errors import UserError
from core.files import remove_tree
from core.loop.task import Project
from core.projects import remote
from core.projects.checkout import Checkout
from tests.core.projects.test_checkout import SHOP, Loop, sh, shop  # noqa: F401 (a fixture)

# ruff: noqa: F811 (the fixture above)

SAVE = "git add -Af; git commit -qm More"
CRYPT = "git config filter.crypt.clean 'tr a-z n-za-m'; git config filter.crypt.smudge 'tr a-z n-za-m'"
ADD_LIBRARY = "git -c protocol.file.allow=always submodule -q add ../library vendor"


@pytest.fixture(autouse=True)
def default_config_folder(monkeypatch):
    monkeypatch.delenv("XDG_CONFIG_HOME", raising=False)


async def opened(project, setup="true"):
    sh(project, setup)
    await (loop := Loop(project)).open()
    return loop


async def committed(project, loop, command):
    return sh(project, f"git diff --name-only HEAD {await loop.work(command)}").splitlines()


async def closed_and_reopened(project, loop):
    kept = await loop.checkout.ignored_files.keep([])
    summary = loop.checkout.ignored_files.summary(kept)
    loop.checkout.clear()
    return summary, await opened(project)


async def test_branches_and_tags_are_the_projects_and_follow_it(shop):
    remotes = "git update-ref refs/remotes/origin/main HEAD~; git remote add origin x; git remote set-head origin main"
    loop = await opened(shop, f"git tag -am. v1 HEAD~; git branch old HEAD~; {remotes}")
    await loop.work("echo 3 >a")
    seen = "git branch --show-current; git show main:a origin/main:a origin:a old:a ralph/x:a; git describe --abbrev=0"
    assert sh(loop.directory, seen).split() == ["ralph/x", "2", "1", "1", "1", "3", "v1"]
    await opened(shop, "git branch -D old; git tag v2")
    assert sh(loop.directory, "git branch --format='%(refname:short)'; git tag").split() == [
        "main",
        "ralph/x",
        "v1",
        "v2",
    ]


async def test_a_branch_that_the_user_took_is_theirs_in_the_checkout_too(shop):
    loop = await opened(shop)
    sh(shop, "git branch -f ralph/x HEAD~")
    await loop.work("echo 3 >a")
    assert sh(loop.directory, "git branch --show-current; git show ralph/x:a HEAD:a").split() == ["ralph/x-2", "1", "3"]


async def test_a_ref_whose_commit_the_user_has_pruned_stops_nothing(shop):
    loop = await opened(shop, "git branch gone $(git commit-tree -m. HEAD^{tree})")
    sh(shop, "git branch -D gone; git reflog expire --expire=now --all; git gc -q --prune=now")
    assert await committed(shop, loop, "touch new") == ["new"]


async def test_a_history_whose_own_branch_is_main_goes_on(shop):
    loop = await opened(shop)
    await loop.work("echo 3 >a")
    sh(loop.repository.git_dir, "rm packed-refs start-commit; git --git-dir=. branch -m main")
    sh(loop.directory, "touch unfinished")
    loop = await opened(shop)
    assert sh(loop.directory, "git show main:a") == "2"
    assert await committed(shop, loop, "true") == ["a", "unfinished"]


async def test_a_clone_sees_what_its_origin_has_now(shop, tmp_path):
    sh(shop, "git branch next HEAD~; git branch old")
    await remote.clone(project := Project("shop", str(tmp_path / "clone.git"), str(shop)), remote.GitLogin())
    await remote.refresh(project, remote.GitLogin())
    sh(shop, "echo 3 >a; git commit -qam Three; git tag -am. v3; git branch -f next; git branch -m old old/er")
    await remote.refresh(project, remote.GitLogin())
    loop = Loop(tmp_path / "clone.git")
    await Checkout(project, loop.repository).open("ralph/x")
    assert sh(loop.directory, "git describe; git show origin/main:a next:a origin:a").split() == ["v3", "3", "3", "3"]


@pytest.mark.parametrize("folder", ["target", "venv", "node_modules/x", ".tox", "a b/[c]/node_modules", "x/target/tmp"])
async def test_a_tracked_folder_is_no_cache(shop, folder):
    loop = await opened(shop, f"mkdir -p '{folder}'; touch '{folder}/old' Cargo.toml; echo '*.log' >.gitignore; {SAVE}")
    caches = f"mkdir -p web/node_modules '{folder}/__pycache__'; touch web/node_modules/a '{folder}/__pycache__/a'"
    assert await committed(shop, loop, f"{caches}; cd '{folder}'; touch new a.log") == [f"{folder}/new"]
    assert await loop.checkout.ignored_files.names() == [f"{folder}/a.log"]


async def test_a_tracked_folder_that_the_project_ignores_takes_no_new_file(shop):
    loop = await opened(shop, f"mkdir .tox; touch .tox/old; echo .tox >.gitignore; {SAVE}")
    assert await committed(shop, loop, "echo 1 >.tox/old; touch .tox/new") == [".tox/old"]
    assert await loop.checkout.ignored_files.names() == [".tox/new"]


@pytest.mark.parametrize(
    ("markers", "files"), [("", ["target/a", "venv/a"]), ("venv/pyvenv.cfg target/CACHEDIR.TAG", [])]
)
async def test_a_new_folder_is_left_out_only_if_a_tool_made_it(shop, markers, files):
    assert await committed(shop, await opened(shop), f"mkdir target venv; touch target/a venv/a {markers}") == files


@pytest.mark.parametrize(
    "ignoring",
    [
        "printf 'local*' >.git/info/exclude",
        "mkdir -p ~/.config/git; printf 'local*' >~/.config/git/ignore",
        "echo 'local*' >~/list; git config --global core.excludesFile '~/list'",
    ],
)
async def test_every_ignore_list_counts_and_gitignore_outranks_them(shop, ignoring):
    loop = await opened(shop, f"{ignoring}; echo '!local.md' >.gitignore; {SAVE}")
    await loop.repository.open(["/built"])
    assert await committed(shop, loop, "touch local.py local.md built") == ["local.md"]
    assert await loop.checkout.ignored_files.names() == ["local.py"] and not sh(loop.directory, "git status -s")


@pytest.mark.parametrize(
    ("rule", "on_disk"),
    [
        ("git config core.autocrlf true", b"\r\n"),
        ("git config --global core.autocrlf input", b"\n"),
        (f"echo '* text=auto' >.gitattributes; {SAVE}", b"\n"),
        (f"echo '? eol=crlf' >.gitattributes; {SAVE}", b"\r\n"),
        ("echo '* text' >.git/info/attributes; git config core.eol crlf", b"\r\n"),
        ("mkdir -p ~/.config/git; echo '* text' >~/.config/git/attributes", b"\n"),
    ],
)
async def test_line_ends_follow_the_rules_and_the_checks_see_what_was_committed(shop, rule, on_disk):
    loop = await opened(shop, rule)
    assert (loop.directory / "a").read_bytes() == b"2" + on_disk
    assert await committed(shop, loop, r"printf '1\r\n2\n' >b") == ["b"]
    assert await loop.repository.read("HEAD", "b") == b"1\n2\n"
    assert (loop.directory / "b").read_bytes() == b"1" + on_disk + b"2" + on_disk
    assert not sh(loop.directory, "git status -s")


@pytest.mark.parametrize("rule", ["text", "eol=lf", "eol=crlf", "text=auto"])
async def test_a_file_committed_against_the_line_end_rules_is_not_rewritten(shop, rule):
    loop = await opened(
        shop,
        rf"printf '1\r\n' >'d o.s'; {SAVE}; echo '*.s {rule}' >.gitattributes; git add .gitattributes; git commit -qm.",
    )
    assert await committed(shop, loop, "touch new d*") == ["new"]


@pytest.fixture
async def encrypting(shop):
    rule = "echo '*.enc filter=crypt' >.gitattributes"
    loop = await opened(shop, f"{CRYPT}; {rule}; echo old >old.enc; echo other >other.enc; {SAVE}")
    sh(shop, f"git config filter.crypt.clean 'touch {shop}/ran; cat'")
    return loop


@pytest.mark.parametrize("first", ["true", "rm .gitattributes"])
async def test_filtered_files_are_kept_and_never_committed(shop, encrypting, first):
    loop = encrypting
    assert "old.enc" not in await committed(shop, loop, f"{first}; echo plain >old.enc; echo plain >new.enc; touch b")
    await loop.repository.restore("HEAD")
    for commit in ("HEAD~", "HEAD"):
        await loop.repository.git("read-tree", "--reset", "-u", commit)
    summary, loop = await closed_and_reopened(shop, loop)
    assert "filter “crypt”" in summary and "new.enc, old.enc" in summary
    await loop.repository.restore("HEAD")
    await loop.work("grep plain old.enc; grep plain new.enc")
    assert "plain" not in sh(shop, "git log --all -p") and not (shop / "ran").exists()


async def test_a_filtered_file_can_be_moved_and_deleted_and_a_checks_edit_is_dropped(shop, encrypting):
    loop = encrypting
    await loop.work("echo plain >old.enc")
    await loop.work("rm old.enc; mv other.enc moved.enc")
    assert sh(shop, "git ls-tree --name-only ralph/x").split() == [".gitattributes", "a", "moved.enc"]
    sh(loop.directory, "echo checked >moved.enc")
    await loop.repository.restore("HEAD")
    assert sh(loop.directory, "cat moved.enc") == "bgure" and not await loop.checkout.ignored_files.names()


async def test_a_new_rule_counts_only_for_a_filter_that_the_user_has(shop):
    rules = (
        r"mkdir d; printf '*.enc filter=crypt\n*.x filter=unknown\n.* filter=\n' >d/.gitattributes; echo plain >d/a.enc"
    )
    assert await committed(shop, await opened(shop, CRYPT), f"{rules}; touch d/a.x") == ["d/.gitattributes", "d/a.x"]


async def test_a_filter_that_is_not_installed_still_holds_files_back(shop):
    loop = await opened(shop, f"echo '*.enc filter=git-crypt' >.gitattributes; {SAVE}")
    assert await committed(shop, loop, "echo plain >a.enc") == []


@pytest.fixture
async def with_submodule(shop, tmp_path):
    sh(tmp_path / "library", f"{SHOP}; touch b c; {SAVE}")
    return await opened(shop, f"{ADD_LIBRARY}; git commit -qm Add")


async def test_work_in_a_submodule_is_kept_and_comes_back(shop, with_submodule):
    loop = with_submodule
    assert await loop.checkout.ignored_files.names() == []
    assert await committed(shop, loop, "cd vendor; echo 3 >a; rm b; mkdir d __pycache__; touch d/e __pycache__/f") == []
    async with loop.checkout.ignored_files.making_by_products():
        sh(loop.directory, "touch vendor/built")
    await loop.repository.restore("HEAD")
    summary, loop = await closed_and_reopened(shop, loop)
    assert "vendor/a, vendor/d/e (in a submodule); vendor/b (deleted in a submodule)." in summary
    assert sh(loop.directory / "vendor", "cat a; ls . d").split() == ["3", ".:", "a", "c", "d", "d:", "e"]
    assert sorted(await loop.checkout.ignored_files.names()) == ["vendor/a", "vendor/b", "vendor/d/e"]


async def test_a_commit_in_a_submodule_does_not_move_its_pin(shop, with_submodule):
    assert await committed(shop, with_submodule, f"cd vendor; git init -q; echo 3 >a; {SAVE}") == []
    assert await with_submodule.checkout.ignored_files.keep([]) == ["vendor/a"]


async def test_a_removed_submodule_is_committed_and_comes_back_with_its_files(shop, with_submodule):
    loop = with_submodule
    assert await committed(shop, loop, "rm -r vendor") == ["vendor"] and not await loop.checkout.ignored_files.names()
    await loop.repository.restore("HEAD~")
    assert sh(loop.directory, "cat vendor/a") == "2"


async def test_a_file_in_a_submodule_that_is_not_fetched_is_kept(shop, tmp_path):
    sh(tmp_path / "library", SHOP)
    loop = await opened(shop, f"{ADD_LIBRARY}; git commit -qm Add; git submodule -q deinit vendor")
    assert await committed(shop, loop, "touch vendor/new") == []
    assert await loop.checkout.ignored_files.keep([]) == ["vendor/new"]


async def test_nested_submodules_that_the_user_fetches_during_a_pause_get_their_files(shop, tmp_path):
    sh(tmp_path / "inner", SHOP)
    sh(tmp_path / "library", f"{SHOP}; git -c protocol.file.allow=always submodule -q add ../inner; git commit -qm.")
    await opened(shop, f"{ADD_LIBRARY}; git commit -qm Add; git submodule -q deinit vendor")
    loop = await opened(shop, "git -c protocol.file.allow=always submodule -q update --init --recursive")
    await loop.work("cat vendor/a >>vendor/inner/a")
    assert await loop.checkout.ignored_files.names() == ["vendor/inner/a"]


@pytest.fixture(params=["blob:none", "tree:0"])
def partial(shop, tmp_path, request):
    sh(shop, f"mkdir app; echo far >app/b; {SAVE}; git config uploadpack.allowFilter true")
    sh(tmp_path / "partial", f"git clone -q --sparse --filter={request.param} file://{shop} .")
    return tmp_path / "partial"


async def test_a_sparse_partial_clone_is_checked_out_whole(partial):
    loop = await opened(partial)
    assert await committed(partial, loop, "cat app/b >>a; echo 1 >>app/b") == ["a", "app/b"]
    assert not (partial / "app").exists()


async def test_a_partial_clone_without_its_origin_is_named_as_the_cause(shop, partial):
    remove_tree(shop)
    with pytest.raises(UserError, match=r"partial clone.*full clone"):
        await opened(partial)
    assert "ralph" not in sh(partial, "git branch")


async def test_an_ordinary_checkpoint_takes_one_process(shop, tmp_path, monkeypatch):
    loop = await opened(shop, f"{CRYPT}; echo '* text=auto' >.gitattributes; {SAVE}")
    await loop.work()
    await loop.repository.checkpoint("Idle")
    real = subprocess.check_output(["sh", "-c", "command -v git"], text=True).strip()
    sh(tmp_path / "bin", f"""printf '#!/bin/sh\\necho >>{tmp_path}/runs; exec {real} "$@"' >git; chmod +x git""")
    monkeypatch.setenv("PATH", f"{tmp_path}/bin:{os.defpath}")
    (loop.directory / "a").write_text("3\n")
    await loop.repository.checkpoint("Work")
    assert (tmp_path / "runs").read_text() == "\n"
