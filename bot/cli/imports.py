"""Makes the imports at the start of a command quicker."""

import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from bot.cli.lazy_dataclasses import lazy_dataclasses


@contextmanager
def quick_imports() -> Iterator[None]:
    """Speeds up the block that imports the engine. Use it before any thread has started."""
    # Imports make many objects and no garbage, so the collector need not walk them, now or later.
    gc.disable()
    try:
        with lazy_dataclasses():
            _import_structlog_without_rich()
            yield
    finally:
        gc.freeze()
        gc.enable()


def _import_structlog_without_rich() -> None:
    """Where structlog finds rich it loads 80 modules, for coloured tracebacks that `bot.logs` never asks for."""
    if "rich" in sys.modules:
        return
    sys.modules["rich"] = None  # type: ignore[assignment]
    try:
        import structlog  # noqa: F401
    finally:
        del sys.modules["rich"]
