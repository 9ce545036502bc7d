"""One program with its arguments, and the command that it runs in its turn if it is a wrapper like `env`."""

import re
from dataclasses import dataclass, replace
from itertools import takewhile

UNKNOWN = "\N{OBJECT REPLACEMENT CHARACTER}"
"""Stands for text that only running the line would tell."""


@dataclass(frozen=True)
class ShellCommand:
    words: tuple[str, ...]
    stdin: str
    directory: str

    @property
    def program(self) -> str:
        """Without the folder of `./bin/vercel` or the version of `vercel@latest`."""
        return self.words[0].rpartition("/")[2].partition("@")[0]

    @property
    def arguments(self) -> tuple[str, ...]:
        return self.words[1:]

    @property
    def operands(self) -> list[str]:
        return [word for word in self.arguments if not word.startswith("-")]

    def has(self, *options: str) -> bool:
        """`-f` is also found in `-fdx`, and `--force` in `--force=yes`."""
        for word in takewhile(lambda word: word != "--", self.arguments):
            letters = [f"-{letter}" for letter in word[1:]] if re.fullmatch(r"-[a-zA-Z]+", word) else []
            if {word, word.partition("=")[0], *letters}.intersection(options):
                return True
        return False


@dataclass(frozen=True)
class _Wrapper:
    names: str
    options_with_a_value: str = ""
    own_operands: int = 0


_WRAPPERS = (
    _Wrapper("builtin, busybox, command, nohup, setsid, time, cross-env, corepack"),
    _Wrapper("env", "-u --unset -C --chdir"),
    _Wrapper("exec", "-a"),
    _Wrapper("sudo, doas", "-u --user -g --group -h --host -p --prompt -C -D --chdir -T -U"),
    _Wrapper("nice, ionice, stdbuf, watch", "-n -c -i -o -e --interval"),
    _Wrapper("timeout", "-s --signal -k --kill-after", own_operands=1),
    _Wrapper("flock", "-w --timeout -E", own_operands=1),
    _Wrapper("xargs", "-a -d -E -I -L -n -P -s --max-args --max-procs --delimiter"),
    _Wrapper("npx, bunx, pnpx, npm exec, pnpm exec, pnpm dlx, yarn exec, yarn dlx, bun x", "-p --package -w"),
    _Wrapper("pnpm, yarn", "-C --dir -F --filter --cwd"),
    _Wrapper("uvx, uv run, pipx run, poetry run, pipenv run, pdm run", "--from --with --spec -p --python --project"),
    _Wrapper("bundle exec, python, python3, php"),
    _Wrapper("ssh", "-i -p -l -o -F -J -L -R", own_operands=1),
    _Wrapper(
        "docker exec, podman exec, docker compose exec, podman compose exec, docker-compose exec, kubectl exec, "
        "docker compose run, podman compose run, docker-compose run",
        "-e --env -u --user -w --workdir -n --namespace -c --container -f --file -p --project-name --env-file "
        "--profile --project-directory --context --kubeconfig -H --host -v --volume --name",
        own_operands=1,
    ),
)


def wrapped_by(command: ShellCommand) -> ShellCommand | None:
    if command.program == "command" and command.arguments[:1] in (("-v",), ("-V",)):
        return None
    if command.program == "find":
        after = re.search(r"\0-exec(?:dir)?\0(.+?)\0[;+](?:\0|$)", "\0".join(command.words), re.DOTALL)
        return replace(command, words=tuple(after[1].replace("{}", found_by(command)).split("\0"))) if after else None
    for wrapper in _WRAPPERS:
        for name in map(str.split, wrapper.names.split(", ")):
            if command.program == name[0] and (rest := _after_subcommands(command, name[1:], wrapper)):
                words = _after_options(rest, wrapper, wrapper.own_operands)
                if words and command.program == "xargs":
                    words += command.stdin.split() or [UNKNOWN]
                    words = [word for word in words if word != "{}"]
                return replace(command, words=tuple(words)) if words else None
    return None


def found_by(find: ShellCommand) -> str:
    """A path like those that this `find` prints."""
    roots = list(takewhile(lambda word: not word.startswith(("-", "(", "!")), find.arguments)) or ["."]
    names = [name for test, name in zip(find.words, find.arguments, strict=False) if test in ("-name", "-iname")]
    if len(roots) > 1 or len(names) > 1 or {"!", "-not"}.intersection(find.words):
        return f"{roots[0] if len(roots) == 1 else '.'}/*"
    return f"{roots[0]}/{names[0] if names else '*'}"


def _after_subcommands(command: ShellCommand, subcommands: list[str], wrapper: _Wrapper) -> list[str]:
    """Options may come before each, as in `docker compose -f x.yml exec`."""
    words = list(command.arguments)
    for subcommand in subcommands:
        if (words := _after_options(words, wrapper))[:1] != [subcommand]:
            return []
        del words[0]
    return words


def _after_options(words: list[str], wrapper: _Wrapper, operands: int = 0) -> list[str]:
    while words:
        if words[0] in wrapper.options_with_a_value.split():
            del words[:2]
        elif re.match(r"-|\w+=", words[0]):
            del words[0]
        elif operands:
            del words[0]
            operands -= 1
        else:
            break
    return words
