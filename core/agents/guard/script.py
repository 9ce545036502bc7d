"""From a line of shell to the commands that it would run, with what can be known of their words and input."""

import posixpath
import re
from collections.abc import Mapping, Sequence

import tree_sitter_bash
from tree_sitter import Language, Node, Parser

from core.agents.guard.command import UNKNOWN, ShellCommand, found_by, wrapped_by

_BASH = Language(tree_sitter_bash.language())
_SHELLS = {"sh", "bash", "dash", "zsh", "ksh", "ash", "su"}
_MAX_VALUE_LENGTH = 100_000


def commands_in(script: str, variables: Mapping[str, str]) -> list[ShellCommand]:
    reader = _Reader(variables, [])
    reader.read(script, "")
    return reader.commands


class _Reader:
    """Goes through a script as a shell would, taking every branch. Its methods return what that part prints."""

    def __init__(self, variables: Mapping[str, str], commands: list[ShellCommand]) -> None:
        self._variables, self.commands = dict(variables), commands

    def read(self, script: str, stdin: str) -> str:
        source = script.replace("\\\n", "").encode(errors="replace")
        return self._statement(Parser(_BASH).parse(source).root_node, stdin)

    def _subshell(self, arguments: Sequence[str] = ()) -> "_Reader":
        return _Reader(self._variables | {str(n): word for n, word in enumerate(arguments)}, self.commands)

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
        """The grammar files under a redirection whatever follows it on the line: arguments, pipes and lists."""
        redirects = [child for child in node.named_children if child.type.endswith("_redirect")]
        stdin, words = self._input(redirects, stdin), list[Node]()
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
            word, bare = self._word(part), _text(part).startswith(("$", "`")) and not _text(part).startswith("$'")
            words += word.split() if bare else word.split("\n") if re.fullmatch(r'"\$\w+"', _text(part)) else [word]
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
        """Line ends belong to no node, so the text between the expansions is taken from the source."""
        source, done, parts = string.text or b"", 1, []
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
