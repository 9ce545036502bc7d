"""New files that hold secrets by their kind, such as `.env` and private keys. They stay off a project's branch."""

import hashlib
import os
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from pathlib import Path, PurePosixPath

from core.files import put_record, read_inside
from core.git import history
from core.git.process import GitReader, list_names
from core.tasks import in_thread
from core.text import lazy_pattern

_LAST_CHECKPOINT = "last-checkpoint"
_MAX_READ_BYTES = 100_000

_ENV_NAME = lazy_pattern(r"\.env(?:[._-].*)?|.+\.env")
_TEMPLATE_WORDS = {"example", "examples", "sample", "template", "tmpl", "tpl", "dist", "default", "defaults", "schema"}
_KEY_STORE_SUFFIXES = (".p12", ".pfx", ".jks", ".keystore", ".ppk")
_KEY_NAME = lazy_pattern(r"id_(?:rsa|dsa|ecdsa|ed25519)(?:[_-][^.]*)?|.+\.(?:key|pem|p8)")
_PUBLIC_NAME = lazy_pattern(r"(?:.*[._-])?(?:pub(?:lic)?(?:[._-]?key)?\.\w+|(?:cert|certificate|(?:full)?chain)\.pem)")

_PRIVATE_KEY = re.compile(rb"-----BEGIN [A-Z0-9 ]{0,30}PRIVATE KEY")
_PUBLIC_PART = re.compile(rb"-----BEGIN [A-Z0-9 ]{0,30}(?:PUBLIC KEY|CERTIFICATE|CRL|PARAMETERS)|\Assh-\w+ ")
_SERVICE_ACCOUNT = re.compile(rb'"private_key": ?"-----BEGIN PRIVATE KEY')


def is_secret(path: str, content: bytes) -> bool:
    """Whether a file is a `.env` or a private key. Source code that only quotes a key is not."""
    name = PurePosixPath(path).name.lower()
    if name.endswith(_KEY_STORE_SUFFIXES):
        return True
    if _KEY_NAME.fullmatch(name):
        is_public = _PUBLIC_PART.search(content) or _PUBLIC_NAME.fullmatch(name)
        return bool(_PRIVATE_KEY.search(content)) or not is_public
    words = re.split(r"[._-]", name)
    if name.endswith(".d.ts") or _TEMPLATE_WORDS.intersection([words[0], words[-1]]):
        return False
    is_pem_key = content.lstrip().startswith((b"-----BEGIN ", b"Bag Attributes")) and _PRIVATE_KEY.search(content)
    is_service_account = name.endswith(".json") and _SERVICE_ACCOUNT.search(content)
    return bool(_ENV_NAME.fullmatch(name) or is_pem_key or is_service_account)


class SecretFiles:
    """Finds the secret files that a project did not have when its loop began, and keeps them out of commits."""

    def __init__(self, directory: Path, git_dir: Path, start: Mapping[str, history.TreeEntry]) -> None:
        self._directory, self._git_dir = directory, git_dir
        self._tracked = frozenset(start)
        self._paths_by_blob = {entry.id: path for path, entry in start.items()}
        self.found: set[str] = set()
        """Every such file that a checkpoint has come upon."""

    async def among(self, names: Iterable[str]) -> set[str]:
        new = [name for name in names if name not in self._tracked]
        secret = await in_thread(set, filter(self._is_secret_on_disk, new)) if new else set()
        self.found |= secret
        return secret

    def begin_at(self, commit: str) -> None:
        if not (self._git_dir / _LAST_CHECKPOINT).exists():
            self.note_checkpoint(commit)

    def note_checkpoint(self, commit: str) -> None:
        put_record(self._git_dir, _LAST_CHECKPOINT, commit.encode())

    async def take_back(self, head: str) -> None:
        """Undoes what git was told to do with them since the last checkpoint, as by an agent with no sandbox.

        If a commit holds one, all commits since then are undone, and their other changes stay staged.
        """
        last = (self._git_dir / _LAST_CHECKPOINT).read_text()
        if last != head and await self._is_in_commits(f"{last}..{head}"):
            await self._git("update-ref", "HEAD", last)
        if staged := await self.among(await self._git("diff-index", "--cached", "-z", "--name-only", "HEAD")):
            await self._git("update-index", "--force-remove", "-z", "--stdin", names=staged)

    async def _is_in_commits(self, commits: str) -> bool:
        for change in await history.changes(GitReader.of_history(self._git_dir), commits):
            entry = history.TreeEntry(change.mode, "blob", change.new)
            is_new = entry.is_file and change.path not in self._tracked
            if is_new and self.is_new_secret(change.path, await history.content(self._git_dir, entry)):
                return True
        return False

    def _is_secret_on_disk(self, name: str) -> bool:
        content = read_inside(self._directory, name, _MAX_READ_BYTES)
        return content is not None and self.is_new_secret(name, content)

    def is_new_secret(self, name: str, content: bytes) -> bool:
        return name not in self._tracked and is_secret(name, content) and not self._was_moved(content)

    def _was_moved(self, content: bytes) -> bool:
        """Whether it is one of the project's own secret files, such as a test's key, and has left its old place."""
        blob = b"blob %d\0%b" % (len(content), content)
        paths = (self._paths_by_blob.get(hashlib.new(kind, blob).hexdigest()) for kind in ("sha1", "sha256"))
        return any(path and is_secret(path, content) and not os.path.lexists(self._directory / path) for path in paths)

    async def _git(self, *args: str, names: Collection[str] = ()) -> Sequence[str]:
        return await list_names(self._directory, self._git_dir, args, names)
