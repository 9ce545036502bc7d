"""Encryption of what must not be readable in the database's files, under a key that is kept beside them."""

import os
import tempfile
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from core.errors import UserError

if TYPE_CHECKING:
    from cryptography.fernet import Fernet

KEY_FILE = "secrets.key"


class Cipher:
    """Encrypts and decrypts text with the home's key file, which it creates on first use."""

    def __init__(self, folder: Path) -> None:
        self.key_file = folder / KEY_FILE

    def seal(self, text: str) -> str:
        return self._fernet.encrypt(text.encode()).decode()

    def unseal(self, sealed: str) -> str | None:
        """Decrypts a text, or returns None if it was encrypted under another key."""
        from cryptography.fernet import InvalidToken

        try:
            return self._fernet.decrypt(sealed).decode()
        except InvalidToken:
            return None

    def check_key(self) -> None:
        _ = self._fernet

    @cached_property
    def _fernet(self) -> "Fernet":
        from cryptography.fernet import Fernet

        try:
            if not self.key_file.exists():
                _create(self.key_file, Fernet.generate_key())
            if self.key_file.stat().st_mode & 0o077:
                self.key_file.chmod(0o600)
            return Fernet(self.key_file.read_bytes())
        except (OSError, ValueError) as error:
            cause = error.strerror if isinstance(error, OSError) else "it is damaged"
            raise UserError(
                f"Cannot use the key {self.key_file}: {cause}. Restore it, or delete it and give each secret again."
            ) from None


def _create(path: Path, key: bytes) -> None:
    """Creates the key file atomically. Of two processes, the first one wins."""
    with tempfile.NamedTemporaryFile(dir=path.parent, buffering=0) as draft, suppress(FileExistsError):
        draft.write(key)
        os.fsync(draft.fileno())
        path.hardlink_to(draft.name)
