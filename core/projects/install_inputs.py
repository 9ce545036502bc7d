"""Which of a project's files decide what its recipe installs."""

import hashlib
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from core.json_paths import object_at, parse_object
from core.loop.task import Recipe
from core.projects.dependencies import holds_packages
from core.projects.packages import text_of
from core.text import lazy_pattern

_MANIFEST = lazy_pattern(
    r"[\t/](?:package\.json|package-lock\.json|npm-shrinkwrap\.json|pnpm-(?:lock|workspace)\.yaml|yarn\.lock|bun\.lockb?"
    r"|\.npmrc|\.yarnrc(?:\.yml)?|\.pnpmfile\.cjs|patches/.*\.patch|.*\.(?:prisma|whl|tgz|gem)"
    r"|Gemfile|Gemfile\.lock|.*\.gemspec|go\.(?:mod|sum|work)|Cargo\.toml|Cargo\.lock"
    r"|pyproject\.toml|setup\.py|setup\.cfg|uv\.(?:lock|toml)|poetry\.(?:lock|toml)|Pipfile|Pipfile\.lock"
    r"|.*(?:requirements|constraints).*\.(?:txt|in))$"
)
# An editable install follows the Python code, but not what it had to compile.
_COMPILED = lazy_pattern(r"\.(?:c|cc|cpp|h|hpp|pyx|pxd|rs)$")
_LISTS = (".txt", ".in", ".pip")
_INSTALL_RECORD = lazy_pattern(r"/(?:[^/]+\.egg-info|__pycache__|\.yarn|\.pnp\.[\w.]+|\.bundle)(?:/|$)")
_OWN_NODE_CODE = lazy_pattern(r'"(?:pre|post)?install"\s*:|"prepare"\s*:(?!\s*"husky[ \w]*")|"file:|"injected"')


def inputs_of(recipe: Recipe, directory: Path, index: Sequence[str]) -> str:
    """A hash of the recipe and the entries of git's index that it reads. An agent's recipe may read any."""
    compiles = "pip install" in recipe.command
    if recipe.source != "agent":
        manifests = _with_included(directory, {entry for entry in index if _MANIFEST.search(entry)}, index)
        index = [entry for entry in index if entry in manifests or (compiles and _COMPILED.search(entry))]
    return hashlib.sha256("\0".join([recipe.command, *index]).encode(errors="replace")).hexdigest()


def _with_included(directory: Path, manifests: set[str], index: Sequence[str]) -> set[str]:
    """The manifests, and the lists of packages that Python's name, as with `-r deps/base.txt`."""
    others = [entry for entry in index if entry.endswith(_LISTS)]
    unread = [entry for entry in manifests if entry.endswith((*_LISTS, "pyproject.toml", "setup.py", "setup.cfg"))]
    while unread:
        words = set(re.findall(r"[\w.-]+", text_of(directory, unread.pop().partition("\t")[2])))
        named = [one for one in others if one not in manifests and re.split("[\t/]", one)[-1] in words]
        manifests.update(named)
        unread += named
    return manifests


def is_built_from_sources(directory: Path, products: Iterable[str], index: Sequence[str]) -> bool:
    """Whether an install made more than packages, or may have put the project's own code among them."""
    tracked = (entry.partition("\t")[2] for entry in index)
    manifests = (name for name in tracked if f"/{name}".endswith("/package.json"))
    if any(_OWN_NODE_CODE.search(text_of(directory, name)) for name in manifests):
        return True
    return not all(_is_only_packages(directory, name) for name in products)


def _is_only_packages(directory: Path, name: str) -> bool:
    if not holds_packages(folder := directory / name):
        return bool(_MANIFEST.search(f"/{name}") or _INSTALL_RECORD.search(f"/{name}"))
    records = folder.glob("lib/*/site-packages/*.dist-info/direct_url.json")
    origins = (parse_object(text_of(record.parent, record.name)) for record in records)
    local = (origin for origin in origins if str(origin.get("url")).startswith("file:"))
    return all(object_at(origin, "dir_info").get("editable") for origin in local)
