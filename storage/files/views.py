"""The files that show a loop in its own directory. The database is the truth; these are never read back."""

from collections.abc import Sequence

from core.decoding import decode
from core.errors import UserError
from core.loop.state import Loop
from storage.files import memory, prd, prd_reader, progress, repeat


class FileViews:
    """Renders the files that show a loop's state: its memory, prd.json, progress.txt or repeat file."""

    passing: Sequence[str] = (memory.PATH, repeat.PATH)
    staying: Sequence[str] = (prd.PATH, progress.PATH)
    log = progress.PATH

    def render(self, loop: Loop, earlier_log: str) -> dict[str, str]:
        if not loop.mode.plans:
            return {repeat.PATH: repeat.render(loop)}
        views = {memory.PATH: memory.render(loop)}
        if loop.mode.stories and loop.steps and not loop.plan_only:
            views[prd.PATH] = prd.render(loop)
            views[progress.PATH] = "\n".join(filter(None, [earlier_log, progress.render(loop)]))
        return views

    def is_earlier_version(self, path: str, data: bytes) -> bool:
        if path in self.passing or (text := decode(data)) is None:
            return False
        try:
            return path == self.log or prd_reader.read(path, text) is not None
        except UserError:
            return False

    def decoded(self, earlier_log: bytes) -> str:
        return decode(earlier_log) or ""

    def learnings(self, earlier_log: str) -> str:
        return progress.digest(earlier_log)
