"""Parses a line of shell into the commands that it would run, including those inside wrappers such as `env`."""

import posixpath
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import takewhile

import tree_sitter_bash
from tree_sitter import Language, Node, Parser

UNKNOWN = "\N{OBJECT REPLACEMENT CHARACTER}"
"""Stands for text that only running the line would tell."""

_BASH = Language(tree_sitter_bash.language())
_SHELLS = {"sh", "bash", "dash", "zsh", "ksh", "ash", "su"}
_MAX_VALUE_LENGTH = 100_000


@dataclass(frozen=True)
class ShellCommand:
    """One program with its arguments, its input and its working directory."""

    words: tuple[str, ...]
    stdin: str
    directory: str

    @property
    def program(self) -> str:
        """The program's name, without the folder of `./bin/vercel` or the version of `vercel@latest`."""
        return self.words[0].rpartition("/")[2].partition("@")[0]

    @property
    def arguments(self) -> tuple[str, ...]:
        return self.words[1:]

    @property
    def operands(self) -> list[str]:
        return [word for word in self.arguments if not word.startswith("-")]

    def has(self, *options: str) -> bool:
        """Whether one of these options is given. `-f` is also found in `-fdx`, and `--force` in `--force=yes`."""
        for word in takewhile(lambda word: word != "--", self.arguments):
            letters = [f"-{letter}" for letter in word[1:]] if re.fullmatch(r"-[a-zA-Z]+", word) else []
            if {word, word.partition("=")[0], *letters}.intersection(options):
                return True
        return False


@dataclass(frozen=True)
class _Wrapper:
    """Programs that run another command, and how to skip their own arguments."""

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
    """The words after the subcommands. Options may come before each, as in `docker compose -f x.yml exec`."""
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


def commands_in(script: str, variables: Mapping[str, str]) -> list[ShellCommand]:
    interpreter = _Interpreter(variables, [])
    interpreter.read(script, "")
    return interpreter.commands


class _Interpreter:
    """Walks a script as a shell would, taking every branch. Each method returns what its part would print."""

    def __init__(self, variables: Mapping[str, str], commands: list[ShellCommand]) -> None:
        self._variables = dict(variables)
        self.commands = commands

    def read(self, script: str, stdin: str) -> str:
        source = script.replace("\\\n", "").encode(errors="replace")
        return self._statement(Parser(_BASH).parse(source).root_node, stdin)

    def _subshell(self, arguments: Sequence[str] = ()) -> "_Interpreter":
        return _Interpreter(self._variables | {str(n): word for n, word in enumerate(arguments)}, self.commands)

    def _statement(self, node: Node, stdin: str, more_words: Sequence[Node] = ()) -> str:
        match node.type:
            case "command":
                return self._command(node, stdin, more_words)
            case "redirected_statement":
                return self._redirected(node, stdin)
            case "pipeline":
                for part in node.named_children:
                    stdin = self._statement(part, stdin, more_words if part == node.named_children[-1] else ())
                return stdin
            case "subshell" | "command_substitution" | "process_substitution":
                return self._subshell()._each(node.named_children, stdin)
            case "variable_assignment" | "for_statement":
                values = [self._word(value) for value in node.children_by_field_name("value")]
                self._variables[_text(node.named_children[0])] = "\n".join(values)[:_MAX_VALUE_LENGTH]
                return self._each(node.children_by_field_name("body"), stdin)
        return self._each(node.named_children, stdin, more_words)

    def _each(self, nodes: Sequence[Node], stdin: str, more_words: Sequence[Node] = ()) -> str:
        return "".join(self._statement(node, stdin, more_words if node == nodes[-1] else ()) for node in nodes)

    def _redirected(self, node: Node, stdin: str) -> str:
        """Walks a redirected statement. The grammar puts the rest of the line under the redirection."""
        redirects = [child for child in node.named_children if child.type.endswith("_redirect")]
        stdin = self._input(redirects, stdin)
        words = list[Node]()
        for redirect in redirects:
            words += redirect.children_by_field_name("destination")[1:] + redirect.children_by_field_name("argument")
        printed = self._each(node.children_by_field_name("body"), stdin, words)
        for redirect in redirects:
            self._each(redirect.children_by_field_name("right"), "")
            if pipes := [child for child in redirect.named_children if child.type == "pipeline"]:
                printed = self._each(pipes, printed)
        return printed

    def _input(self, redirects: Sequence[Node], stdin: str) -> str:
        for redirect in redirects:
            parts = {child.type: child for child in redirect.named_children}
            if body := parts.get("heredoc_body"):
                self._each(body.named_children, "")
                stdin = _text(body)
            elif redirect.type == "herestring_redirect":
                stdin = self._word(redirect.named_children[-1])
            else:
                self._each(redirect.children_by_field_name("destination")[:1], "")
        return stdin

    def _command(self, node: Node, stdin: str, more_words: Sequence[Node]) -> str:
        self._subshell()._each([child for child in node.children if child.type == "variable_assignment"], "")
        words: list[str] = []
        for part in [*node.children_by_field_name("name"), *node.children_by_field_name("argument"), *more_words]:
            word, source = self._word(part), _text(part)
            if source.startswith(("$", "`")) and not source.startswith("$'"):
                words += word.split()
            else:
                words += word.split("\n") if re.fullmatch(r'"\$\w+"', source) else [word]
        stdin = self._input(node.children_by_field_name("redirect"), stdin)
        return self._run(ShellCommand(tuple(words), stdin, self._variables["PWD"])) if words else ""

    def _run(self, command: ShellCommand) -> str:
        self.commands.append(command)
        if inner := wrapped_by(command):
            if " " in inner.words[0] and command.program in ("ssh", "watch", "env", "flock", "npx"):
                return self._subshell().read(" ".join(inner.words), inner.stdin)
            return self._run(inner)
        if command.program in _SHELLS:
            return self._shell(command)
        if command.program == "eval":
            return self.read(" ".join(command.arguments), command.stdin)
        if command.program in ("cd", "pushd"):
            target = command.operands[0] if command.operands else self._variables["HOME"]
            self._variables["PWD"] = posixpath.join(command.directory, target)
            return ""
        return self._printed_by(command)

    def _shell(self, command: ShellCommand) -> str:
        for place, word in enumerate(command.words):
            if re.fullmatch(r"-[a-z]*c[a-z]*", word):
                script, *arguments = [word for word in command.words[place:] if not word.startswith("-")] or [""]
                return self._subshell(arguments).read(script, command.stdin)
        return UNKNOWN if command.has("-n") else self._subshell().read(command.stdin, "")

    def _printed_by(self, command: ShellCommand) -> str:
        match command.program:
            case "echo" | "printf":
                words = [word for word in command.arguments if word not in ("-n", "-e", "%s", r"%s\n")]
                return " ".join(words).replace(r"\n", "\n") + "\n"
            case "cat" | "tee":
                return command.stdin or UNKNOWN
            case "find":
                return found_by(command)
            case "mktemp" if not command.operands:
                return f"{self._variables['TMPDIR']}/new"
            case "pwd":
                return command.directory
            case "which" if command.operands:
                return command.operands[0]
        return UNKNOWN

    def _word(self, node: Node) -> str:
        text = _text(node)
        match node.type:
            case "raw_string":
                return text[1:-1]
            case "ansi_c_string":
                return text[2:-1].replace(r"\n", "\n")
            case "string":
                return self._quoted(node)
            case "concatenation" | "command_name":
                return "".join(map(self._word, node.children))
            case "simple_expansion" | "expansion":
                self._each(node.named_children, "")
                plain = re.fullmatch(r"\$\{?(\w+)(?::?[-?][^}]*)?\}?", text)
                return self._variables.get(plain[1], UNKNOWN) if plain else UNKNOWN
            case "word" | "number":
                text = re.sub(r"^~(?=/|$)", lambda _: self._variables["HOME"], text)
                return re.sub(r"\\(.)", r"\1", text)
        return self._statement(node, "").rstrip("\n") if node.named_children else text

    def _quoted(self, string: Node) -> str:
        """Expands a quoted string. Line ends belong to no node, so the plain text is taken from the source."""
        source = string.text or b""
        done = 1
        parts = []
        for child in string.named_children:
            if child.type != "string_content":
                start = child.end_byte - string.start_byte - len((child.text or b"").lstrip())
                parts += [_unescaped(source[done:start]), self._word(child)]
                done = child.end_byte - string.start_byte
        return "".join([*parts, _unescaped(source[done:-1])])


def _text(node: Node) -> str:
    return (node.text or b"").decode(errors="replace").strip()


def _unescaped(quoted: bytes) -> str:
    return re.sub(r'\\([$`"\\])', r"\1", quoted.decode(errors="replace"))
