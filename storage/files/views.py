"""The files that show a loop in its own directory. The database is the truth; these are never read back."""

from core.loop.state import Loop
from storage.files import memory

UNCOMMITTED = (memory.PATH,)


def views(loop: Loop) -> dict[str, str]:
    return {memory.PATH: memory.render(loop)}
