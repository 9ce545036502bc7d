"""The proof that an action was begun. It is on disk before the action starts, so no crash leads to a second run."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from core.disk import sync


@dataclass(frozen=True)
class Marker:
    path: Path

    def read(self) -> dict[str, Any] | None:
        """None if it was never begun, and empty if it never ended."""
        try:
            outcome: dict[str, Any] = json.loads(self.path.read_bytes())
        except FileNotFoundError:
            return None
        except ValueError:
            return {}
        return outcome

    def begin(self) -> None:
        self.path.parent.mkdir(parents=True, exist_ok=True)
        self.path.touch(mode=0o600, exist_ok=False)
        sync(self.path, *self.path.parents[:3])

    def end(self, outcome: dict[str, Any]) -> None:
        self.path.write_text(json.dumps(outcome))
        sync(self.path)
