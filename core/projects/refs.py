"""The project's branches and tags in a loop's history, beside the loop's own branch."""

import os
from contextlib import suppress

from core.projects.source import Source
from core.workspace.files import put_inside, remove_inside, remove_tree
from core.workspace.git import Repository

_ORIGIN = "refs/remotes/origin/"


async def mirror_refs(source: Source, repository: Repository, branch: str, *, is_clone: bool) -> None:
    """Names the history's own branch `branch`, and gives it every other ref as the project has it now."""
    own, git_dir = f"refs/heads/{branch}", repository.git_dir
    listed = await source.git(
        "for-each-ref", "--format=%(refname) %(objectname) %(symref)", "refs/heads", "refs/tags", "refs/remotes"
    )
    rows = [line.split(" ") for line in listed.split("\n") if line]
    refs = {name: commit for name, commit, target in rows if not target}
    if is_clone:
        # Of a clone's own branches only the default one is ever fetched again.
        fetched = {name: commit for name, commit in refs.items() if name.startswith(_ORIGIN)}
        refs |= {f"refs/heads/{name.removeprefix(_ORIGIN)}": commit for name, commit in fetched.items()}
    await _rename_own_branch(repository, own)
    # One file holds them all, where `update-ref` would write one for each of thousands of tags.
    packed = "".join(f"{commit} {name}\n" for name, commit in refs.items() if not _clash(name, own))
    put_inside(git_dir, "packed-refs", os.fsencode(packed))
    remove_tree(git_dir / "refs/remotes")
    for name, _, target in rows:
        if target and name.startswith("refs/remotes/"):
            put_inside(git_dir, name, os.fsencode(f"ref: {target}\n"))


async def _rename_own_branch(repository: Repository, ref: str) -> None:
    """HEAD is detached meanwhile, so that it holds the loop's last commit wherever this is cut short."""
    git_dir = repository.git_dir
    with suppress(OSError):
        if (git_dir / "HEAD").read_bytes() == os.fsencode(f"ref: {ref}\n") and (git_dir / ref).is_file():
            return
    await repository.git("update-ref", "--no-deref", "HEAD", "HEAD")
    remove_tree(git_dir / "refs/heads")
    remove_tree(git_dir / "logs/refs")
    remove_inside(git_dir, "packed-refs")
    await repository.git("update-ref", ref, "HEAD")
    await repository.git("symbolic-ref", "HEAD", ref)


def _clash(name: str, other: str) -> bool:
    return f"{name}/".startswith(f"{other}/") or other.startswith(f"{name}/")
