"""The rules for which commands are dangerous."""

import posixpath
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from itertools import pairwise
from pathlib import Path, PurePosixPath

from core.agents.guard.script import UNKNOWN, ShellCommand, found_by

_DATABASE_CLIENTS = {"psql", "pgcli", "mysql", "mariadb", "mongo", "mongosh", "sqlcmd", "clickhouse-client", "cqlsh"}
_TEXT_IN_SQL = re.compile(r"'[^']*'|--\s[^\n]*|/\*.*?\*/", re.DOTALL)

_DRY_RUN_OPTIONS = ("--dry-run", "--dryrun", "--help")
_DRY_RUN_OPTIONS_BY_PROGRAM = {
    **dict.fromkeys(["make", "rsync", "sh", "bash"], ("-n",)),
    "git": ("-n", "-h"),
    "vercel": ("-h", "-v"),
    "ansible-playbook": ("--check", "--syntax-check"),
}
# The word after one of these is a path, whatever it is called.
_PATH_OPTIONS = {
    "make": ("-C", "--directory", "-f", "--file"),
    "just": ("-d", "--working-directory", "-f", "--justfile"),
    **dict.fromkeys(["mvn", "mvnw"], ("-f", "-pl", "--projects")),
}
# Before a subcommand, any other option may have the next word as its value.
_SWITCHES = {"--no-pager", "-P", "--bare", "-q", "--quiet", "-s", "--silent", "-v", "--verbose", "-y", "--yes", "-g"}

_TEMPORARY = ("/tmp", "/var/tmp")
_MADE_BY_TOOLS = """
    build dist out target obj _build _site node_modules .venv venv tmp .tmp coverage .coverage htmlcov
    __pycache__ *.pyc *.egg-info .eggs .tox .nox .hypothesis .cache .*_cache .*-cache .next .nuxt .turbo .gradle
    .svelte-kit .nyc_output package-lock.json
""".split()  # noqa: SIM905


@dataclass(frozen=True)
class Danger:
    """What a command would do: `what` completes "this ...", and `reaches_out` if no checkpoint can undo it."""

    what: str
    reaches_out: bool


DELETES = Danger("deletes files recursively", reaches_out=False)
DROPS = Danger("drops a database", reaches_out=True)
TOO_DEEP = Danger("is nested too deeply to be checked", reaches_out=True)

# A program, its subcommands in order, and options that must be there. `|` is "or"; `...` passes over any words;
# `.` allows no further operand; `!word` must not be there.
_RULES = {
    Danger("force-pushes to a remote", reaches_out=True): [
        "git push -f|--force|--force-with-lease|--mirror",
        "git push ... +*",
    ],
    Danger("pushes to a remote", reaches_out=True): [
        "git|hg push",
        "git subtree|lfs push",
        "gh pr merge",
        "gh repo create --push",
    ],
    Danger("publishes a package or a release", reaches_out=True): [
        "npm|pnpm|yarn|bun|lerna|changeset|jsr|deno|vsce|cargo|poetry|uv|hatch|flit|pdm|maturin publish|unpublish",
        "yarn npm publish",
        "dart|flutter pub publish",
        "twine upload",
        "gem|nuget|helm|docker|podman|docker-compose push",
        "docker|podman image|compose|manifest push",
        "docker build|buildx --push",
        "dotnet nuget push",
        "gradle|gradlew ... publish|publishPlugins|publish*Repository",
        "gh release create|upload|delete",
        "semantic-release",
        "npm|pnpm|yarn|bun run release|publish",
        "pnpm|yarn|bun release",
        "make|just ... publish",
    ],
    Danger("deploys", reaches_out=True): [
        "fly|flyctl|netlify|firebase|wrangler|serverless|sls|cdk|sam|eb|kamal|sst|vercel deploy",
        "wrangler publish",
        "wrangler pages|versions deploy|publish",
        "vercel .",
        "vercel .|./*|../*|/*|promote|rollback|redeploy",
        "vercel --prod !build !ls !list",
        "supabase db|config push",
        "supabase functions deploy",
        "railway|pulumi|azd up",
        "terraform|tofu|terragrunt apply",
        "kubectl|oc apply|create|replace|patch|scale|set",
        "kubectl|oc rollout restart|undo",
        "helm install|upgrade|rollback",
        "gcloud|az ... deploy !list !describe !show",
        "aws cloudformation|ecs deploy",
        "aws deploy create-deployment|push",
        "aws lambda update-function-code",
        "docker stack deploy",
        "mkdocs gh-deploy",
        "ansible-playbook|gh-pages|surge|deploy|deploy.sh",
        "sh|bash deploy.sh|*/deploy.sh",
        "npm|pnpm|yarn|bun run deploy|deploy:*",
        "make|just|mvn|mvnw|cap ... deploy|deploy-*",
    ],
    Danger("deletes something on a remote service", reaches_out=True): [
        "terraform|tofu|terragrunt|pulumi|cdk destroy",
        "kubectl|oc|helm delete|uninstall",
        "gh repo delete",
        "aws s3 rm|rb",
        "aws s3 sync --delete",
        "rsync ... *:* --delete|--del|--delete-before|--delete-during|--delete-delay|--delete-after|--delete-excluded",
    ],
    Danger("deletes a container's stored data", reaches_out=True): [
        "docker|podman compose down -v|--volumes",
        "docker-compose|podman-compose down -v|--volumes",
        "docker|podman volume rm|remove|prune",
        "docker|podman system prune --volumes",
    ],
    DROPS: [
        "dropdb",
        "mysqladmin|mariadb-admin ... drop",
        "redis-cli|valkey-cli ... flushall|flushdb",
        "rails|rake ... db:drop|db:drop:*|db:reset",
        "mix ecto.drop|ecto.reset",
        "prisma migrate reset",
        "prisma db push --force-reset|--accept-data-loss",
        "supabase db reset --linked|--db-url",
        "manage.py|django-admin flush|reset_db",
        "artisan db:wipe|migrate:fresh",
        "heroku pg:reset",
    ],
    Danger("discards uncommitted changes", reaches_out=False): ["git reset --hard"],
    Danger("deletes untracked files", reaches_out=False): ["git clean -f|--force"],
}
_STATEMENTS = {
    DROPS: re.compile(r"drop\s+(database|schema|keyspace)\b|\.dropDatabase\s*\(", re.IGNORECASE),
    Danger("drops a database table", reaches_out=True): re.compile(r"drop\s+table\b", re.IGNORECASE),
}


def dangers_of(command: ShellCommand) -> Iterator[Danger]:
    if _is_dry_run(command):
        return
    for danger, patterns in _RULES.items():
        if any(_matches(pattern, command) for pattern in patterns):
            yield danger
    if command.program in _DATABASE_CLIENTS:
        statements = [_TEXT_IN_SQL.sub(" ", text) for text in (*command.arguments, command.stdin)]
        yield from (danger for danger, pattern in _STATEMENTS.items() if any(map(pattern.search, statements)))


def _is_dry_run(command: ShellCommand) -> bool:
    if command.has("--dry-run=false", "--dry-run=none"):
        return False
    own_options = _DRY_RUN_OPTIONS_BY_PROGRAM.get(command.program, ())
    return command.arguments == ("--version",) or command.has(*_DRY_RUN_OPTIONS, *own_options)


def _matches(pattern: str, command: ShellCommand) -> bool:
    program, *parts = pattern.split()
    words = [word for before, word in pairwise(command.words) if before not in _PATH_OPTIONS.get(command.program, ())]
    return (
        _fits(command.program, program)
        and not any(part[1:] in words for part in parts if part.startswith("!"))
        and all(command.has(*part.split("|")) for part in parts if part.startswith("-"))
        and _begins_with([part for part in parts if not part.startswith(("-", "!"))], words)
    )


def _begins_with(parts: Sequence[str], words: Sequence[str]) -> bool:
    if not parts:
        return True
    if parts[0] == "...":
        return any(_fits(word, parts[1]) for word in words)
    may_be_a_value = False
    for place, word in enumerate(words):
        if _fits(word, parts[0]) and _begins_with(parts[1:], words[place + 1 :]):
            return True
        if not word.startswith(("-", "+")) and not may_be_a_value:
            return False
        may_be_a_value = word.startswith("-") and "=" not in word and word not in _SWITCHES
    return parts[0] == "."


def _fits(word: str, choices: str) -> bool:
    return any(fnmatchcase(word.lower(), choice.lower()) for choice in choices.split("|"))


def deletes_work(command: ShellCommand, directory: Path, scratch: Path) -> bool:
    if (command.program == "rm" and command.has("-r", "-R", "--recursive")) or command.program == "rimraf":
        targets = command.operands
    elif command.program == "find" and "-delete" in command.arguments:
        targets = [found_by(command)]
    else:
        return False
    paths = (posixpath.normpath(posixpath.join(command.directory, target)) for target in targets if target)
    return not all(_is_disposable(PurePosixPath(path), directory, scratch) for path in paths)


def _is_disposable(path: PurePosixPath, directory: Path, scratch: Path) -> bool:
    if path.is_relative_to(scratch):
        return True
    if path.is_relative_to(directory):
        parts = path.relative_to(directory).parts
        known = not parts or UNKNOWN not in parts[0]
        return known and any(fnmatchcase(part, pattern) for part in parts for pattern in _MADE_BY_TOOLS)
    # The loop's directory may itself lie in a temporary folder.
    holds_the_work = any(folder.match(str(path)) for folder in (directory, *directory.parents))
    return not holds_the_work and any(path.is_relative_to(folder) for folder in _TEMPORARY)
