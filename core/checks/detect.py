"""Finds a project's own build, test and lint commands."""

import json
import re
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

from core.checks.detect_python import python_commands
from core.checks.tree import text_of
from core.workspace.shell import Shell

MAKEFILES = ("GNUmakefile", "makefile", "Makefile")

_SCRIPTS = ("build", "typecheck", "type-check", "lint", "test")
_LOCKFILES = {"pnpm-lock.yaml": "pnpm", "yarn.lock": "yarn", "bun.lock": "bun", "bun.lockb": "bun"}
_NO_CHECK = re.compile(
    r"no test specified|--watch(?:All)?(?![\w=-])|\b(?:nodemon|vitest (?:watch|dev))\b|\btsc\b.* -w\b"
)
_REWRITES = re.compile(r"--(?:fix|write)(?![\w-])")
_RULE = re.compile(r"^([\w. -]+?) *::?(?![=:])([^\n;]*)((?:;.*)?(?:\n(?:\t.*|#.*|(?=\n)))*)", re.MULTILINE)
_RUNNERS = {
    "python tests": r"\b(?:py\.?test|unittest|manage\.py test)\b",
    "ruff": r"\bruff\b(?! format)",
    "mypy": r"\bmypy\b",
    "cargo test": r"\bcargo\)? (?:test|nextest)\b",
    "clippy": r"\bclippy\b",
    "go test": r"\bgo\)? test\b",
    "go vet": r"\bgo\)? vet\b",
    **{f"script {name}": rf"\b(?:npm|pnpm|yarn|bun)\)? (?:run )?{name}(?![\w:-])" for name in _SCRIPTS},
}


async def detect(shell: Shell, known: Collection[str] = ()) -> list[str]:
    """Leaves out a runner that one of the `known` commands already runs, however that one spells it."""
    directory = shell.directory
    targets = _make_targets(directory)
    direct = [*_scripts(directory), *await python_commands(shell), *_cargo(directory), *_go(directory)]
    commands: list[str] = []
    covered = {runner for command in known for runner in _runners(targets.get(command, command))}
    # A Makefile knows how its project wants a runner called, so it comes first.
    for command in (*targets, *direct):
        runners = _runners(targets.get(command, command))
        if command in known or not runners or not runners <= covered:
            commands.append(command)
            covered |= runners
    return commands


def _runners(text: str) -> set[str]:
    return {name for name, pattern in _RUNNERS.items() if re.search(pattern, text, re.IGNORECASE)}


def _make_targets(directory: Path) -> dict[str, str]:
    """Each command with the recipes that it leads to. A target that another one includes is left out."""
    text = next(filter(None, (text_of(directory, name) for name in MAKEFILES)), "").replace("\\\n", " ")
    needs: dict[str, list[str]] = {}
    recipes: dict[str, str] = {}
    for names, prerequisites, recipe in _RULE.findall(text):
        called = re.findall(r"(?:\$[({]MAKE[)}]|\bmake) ([\w -]+)", recipe)
        for name in names.split():
            needs.setdefault(name, []).extend(" ".join([prerequisites.partition("#")[0], *called]).split())
            recipes[name] = recipes.get(name, "") + recipe
    reached = {name: _reached(name, needs) for name in ("check", "lint", "test") if name in needs}
    return {
        f"make {name}": "\n".join(recipes.get(target, "") for target in targets)
        for name, targets in reached.items()
        if not any(targets < others for others in reached.values())
    }


def _reached(target: str, needs: dict[str, list[str]]) -> set[str]:
    reached, waiting = set(), [target]
    while waiting:
        if (name := waiting.pop()) not in reached:
            reached.add(name)
            waiting += needs.get(name, [])
    return reached


def _scripts(directory: Path) -> Iterator[str]:
    package = package_json(text_of(directory, "package.json"))
    if not isinstance(scripts := package.get("scripts"), dict):
        return
    manager = str(package.get("packageManager")).partition("@")[0]
    if manager not in ("npm", *_LOCKFILES.values()):
        manager = next((name for file, name in _LOCKFILES.items() if text_of(directory, file)), "npm")
    for name in _SCRIPTS:
        script = scripts.get(name)
        if isinstance(script, str) and script.strip() and not _NO_CHECK.search(script) and not _REWRITES.search(script):
            # `bun test` is Bun's own runner, not the script.
            yield f"{manager} test" if name == "test" and manager != "bun" else f"{manager} run {name}"


def package_json(text: str) -> dict[str, Any]:
    try:
        package = json.loads(text)
    except (ValueError, RecursionError):
        return {}
    return package if isinstance(package, dict) else {}


def _cargo(directory: Path) -> Iterator[str]:
    if manifest := text_of(directory, "Cargo.toml"):
        scope = " --workspace" if re.search(r"^\[workspace[].]", manifest, re.MULTILINE) else ""
        yield f"cargo test{scope}"
        if "lints.clippy" in manifest or text_of(directory, "clippy.toml") or text_of(directory, ".clippy.toml"):
            yield f"cargo clippy{scope} --all-targets"


def _go(directory: Path) -> Iterator[str]:
    if text_of(directory, "go.mod"):
        yield from ("go vet ./...", "go test ./...")
