"""What the model can do. The docstrings are what it reads."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from pydantic_ai.exceptions import ToolFailed

from core.agents.builtin.access import through
from core.agents.builtin.search import Search
from core.agents.protocol import Activity, Observer, Permit
from core.documents import Unreadable, text_of
from core.sandbox.shell import Shell
from core.text import both_ends, count, one_line, printable

MAX_OUTPUT = 16_000
MAX_SECONDS = 86_400
_UNSEARCHED = [f"--exclude-dir={name}" for name in (".git", ".venv", "node_modules", "__pycache__")]


@dataclass(frozen=True)
class Tools:
    shell: Shell
    permit: Permit
    observe: Observer
    search: Search | None

    def offered(self) -> list[Callable[..., Awaitable[str]]]:
        tools: list[Callable[..., Awaitable[str]]] = [self.write_file, self.edit_file] if self.shell.writable else []
        tools += [self.read_file, self.search_files, self.run_command, self.fetch_page]
        return [*tools, self.search_web] if self.search else tools

    async def run_command(self, command: str, timeout_seconds: int = 300) -> str:
        """Run a shell command in the working directory. Whatever it leaves running is ended with it."""
        if refusal := await self.permit(command):
            raise ToolFailed(refusal)
        await self._announce(f"Running {command}")
        finished = await self.shell.run(command, timeout=min(max(timeout_seconds, 1), MAX_SECONDS))
        ending = f"Ended after {timeout_seconds} seconds." if finished.timed_out else f"Exit code {finished.exit_code}."
        return clipped("\n".join(filter(None, [finished.stdout.rstrip(), finished.stderr.rstrip(), ending])))

    async def read_file(self, path: str, offset: int = 0) -> str:
        """Read a text, PDF or DOCX file, or list a folder. A long file comes in parts, from character `offset`."""
        await self._announce(f"Reading {path}")
        return await _part_of(await through(self.shell, "read", path=path), "", offset)

    async def write_file(self, path: str, content: str) -> str:
        """Create or replace a file, with any folders that it needs."""
        await self._announce(f"Writing {path}")
        await through(self.shell, "write", path=path, content=content)
        return f"Wrote {count(len(content), 'character')} to {path}."

    async def edit_file(self, path: str, old: str, new: str) -> str:
        """Replace the text `old`, which must occur exactly once in the file, with `new`."""
        await self._announce(f"Editing {path}")
        await through(self.shell, "edit", path=path, old=old, new=new)
        return f"Edited {path}."

    async def search_files(self, pattern: str, path: str = ".", glob: str = "*") -> str:
        """Find the lines that match an extended regular expression, in the files whose names match `glob`."""
        await self._announce(f"Searching files for {pattern}")
        grep = ["grep", "-rnHIE", f"--include={glob}", *_UNSEARCHED, "-e", pattern, "--", path]
        finished = await self.shell.run(grep, timeout=60)
        if finished.timed_out:
            raise ToolFailed("The search took too long. Narrow the path or the pattern.")
        return clipped(finished.stdout or finished.stderr or "No line matches.")

    async def fetch_page(self, url: str, offset: int = 0) -> str:
        """Get a web page or document as text. A long one comes in parts, from character `offset`."""
        await self._announce(f"Fetching {url}")
        content_type, _, content = (await through(self.shell, "fetch", url=url, headers={})).partition(b"\n")
        return await _part_of(content, content_type.decode(errors="replace"), offset)

    async def search_web(self, query: str) -> str:
        """Search the web. Gives findings with their addresses."""
        assert self.search
        await self._announce(f"Searching the web for {query}")
        return clipped(await self.search(printable(query)))

    async def _announce(self, text: str) -> None:
        await self.observe(Activity(one_line(printable(text), 120)))


def clipped(text: str) -> str:
    return both_ends(printable(text), MAX_OUTPUT)


async def _part_of(content: bytes, content_type: str, offset: int) -> str:
    try:
        text = await text_of(content, content_type)
    except Unreadable as error:
        raise ToolFailed(str(error)) from None
    start = max(offset, 0)
    end = start + MAX_OUTPUT
    more = f"\n[{len(text) - end:,} more characters: go on with offset={end}]" if len(text) > end else ""
    return (printable(text[start:end]) or "(empty)") + more
