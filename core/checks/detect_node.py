"""The scripts of a package.json that build, lint and test."""

import re
from collections.abc import Collection, Iterator
from pathlib import Path

from core.checks.tree import text_of, walk
from core.projects.packages import is_on, node_manager, node_workspaces, package_json, table

# In running order. Of each group, the first that the package has is taken.
_GROUPS = (
    ("build", "compile", "prepare"),
    ("typecheck",),
    ("type-check",),
    ("lint",),
    ("test", "test:ci", "test:unit", "test:run"),
)
SCRIPTS = tuple(name for group in _GROUPS for name in group)

_NO_CHECK = re.compile(
    r"no test specified|--watch(?:All)?(?![\w=-])|\b(?:nodemon|vitest (?:watch|dev))\b|\btsc\b.* -w\b"
)
_BUILDS = re.compile(r"\b(?:tsc|tsup|babel|rollup|webpack|esbuild|build|compile)\b")
_RUNNER_AFTER_OTHERS = re.compile(r"&& *((?:mocha|jest|vitest|ava|node --test)\b[^&|;]*)")


def node_commands(folder: Path, path: str, unusable: Collection[str] = ()) -> Iterator[str]:
    """`path` is the sandbox's PATH. Where the package's own manager is not on it, npm runs the scripts."""
    asked, _ = node_manager(folder)
    manager = asked if is_on(path, asked) else "npm"
    own, members = _scripts(folder), _scripts_of_members(folder)
    for group in _GROUPS:
        if name := next((name for name in group if name in own), ""):
            # `bun test` is Bun's own runner, not the script.
            command = f"{manager} test" if name == "test" and manager != "bun" else f"{manager} run {name}"
            yield command
            # In `xo && ava`, a linter that was red all along keeps every test from running.
            if command in unusable and (runner := _RUNNER_AFTER_OTHERS.search(own[name])):
                yield f'PATH="node_modules/.bin:$PATH" {runner[1].strip()}'
        elif name := next((name for name in group if name in members), ""):
            yield f"pnpm -r run {name}" if manager == "pnpm" else f"npm run {name} --workspaces --if-present"


def _scripts(folder: Path, manifest: str = "package.json") -> dict[str, str]:
    """Those that check something and then end."""
    scripts = table(package_json(text_of(folder, manifest)), "scripts")
    return {
        name: script
        for name, script in scripts.items()
        if isinstance(script, str) and script.strip() and not _NO_CHECK.search(script)
        if name != "prepare" or _BUILDS.search(script)
    }


def _scripts_of_members(folder: Path) -> set[str]:
    if not node_workspaces(folder):
        return set()
    manifests = (f"{inner}package.json" for inner, files, _ in walk(folder) if inner and "package.json" in files)
    return {name for manifest in manifests for name in _scripts(folder, manifest)}
