"""The command line. Each command imports what it needs when it runs, so that the quick ones stay quick."""

import asyncio
import gc
import os
import signal
import sys
from collections.abc import Coroutine
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, NoReturn

import typer

from bot.cli.imports import quick_imports
from core.errors import UserError
from core.tasks import cancel_once

if TYPE_CHECKING:
    from bot.settings import Settings

BAD_USAGE = 2
INTERRUPTED = 130

app = typer.Typer(add_completion=False, rich_markup_mode=None, pretty_exceptions_enable=False)

EnvFile = Annotated[Path | None, typer.Option(help="A file of settings, read after the environment.")]


def _flag(metavar: str, text: str) -> Any:
    """Declares one of the chat's flags. It is taken as text and read by the chat's own parser."""
    return typer.Option(metavar=metavar, help=text, show_default=False)


def _settings(context: typer.Context, env_file: Path | None) -> "Settings":
    from bot.settings import load_settings

    return load_settings(env_file or context.obj)


@app.callback(invoke_without_command=True)
def ralphbot(context: typer.Context, env_file: EnvFile = None) -> None:
    """Plans a task, has an AI agent work through it step by step, and checks the result."""
    context.obj = env_file
    if context.invoked_subcommand is None:
        serve(context)


@app.command()
def serve(context: typer.Context, env_file: EnvFile = None) -> None:
    """Run the Telegram bot or, without a token, chat in the terminal."""
    with quick_imports():
        from bot.cli import serve
        from bot.cli.setup import is_configured

    if sys.stdin.isatty() and not is_configured(_settings(context, env_file)):
        _ask_questions(context, env_file)
    run_and_exit(serve.serve(_settings(context, env_file)), when_stopped=0)


@app.command(context_settings={"allow_extra_args": True, "ignore_unknown_options": True})
def run(
    context: typer.Context,
    message: Annotated[str, typer.Argument(help="A trigger, or a bare task. A task file needs neither.")] = "",
    file: Annotated[list[Path] | None, _flag("PATH", "A file for the loop.")] = None,
    project: Annotated[str | None, _flag("PATH", "A repository; by default the one you are in.")] = None,
    carry_on: Annotated[bool, typer.Option("--continue", help="Start from the last loop's branch.")] = False,
    mode: Annotated[str | None, _flag("NAME", "Overrides the trigger.")] = None,
    agent: Annotated[str | None, _flag("NAME", "Overrides RALPH_AGENT.")] = None,
    critic: Annotated[str | None, _flag("NAME", "The reviewer: architect, critic, codex or none.")] = None,
    quality: Annotated[str | None, _flag("CLASS", "prototype, production or library.")] = None,
    no_deslop: Annotated[bool, typer.Option("--no-deslop", help="No cleanup turn.")] = False,
    max_iterations: Annotated[str | None, _flag("N", "Stop after N work turns; 0 for no limit.")] = None,
    completion_promise: Annotated[str | None, _flag("TEXT", "Repeat until the agent can promise this.")] = None,
    budget: Annotated[str | None, _flag("USD", "Pause when this much is spent.")] = None,
    timeout: Annotated[str | None, _flag("DURATION", "Pause after this much work, such as 90m.")] = None,
    yes: Annotated[bool, typer.Option("--yes", help="Approve guarded mode's start and plan.")] = False,
    check: Annotated[list[str] | None, _flag("CMD", "A command that must exit 0 at the end.")] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Plan only.")] = False,
    env_file: EnvFile = None,
    proof: Annotated[str | None, _flag("GRADE", "The lowest grade to end with: tested or proven.")] = None,
    model: Annotated[str | None, _flag("NAME", "The model for the agent to use.")] = None,
    parallel: Annotated[str | None, _flag("N", "Work on up to N independent steps at once.")] = None,
) -> None:
    """Run one loop. Exits 0 when done, 1 when stopped or cancelled, 2 on bad usage, 3 when paused."""
    with quick_imports():
        from bot.chat.triggers import parse_task
        from bot.cli import headless

    headless.refuse_command(message)
    trigger = parse_task(_without_surrogates(message), [*_chat_flags(context), *context.args])
    settings = _settings(context, env_file)
    run_and_exit(headless.run(settings, replace(trigger, preapproved=yes), file or [], project, carry_on))


def _chat_flags(context: typer.Context) -> list[str]:
    arguments = []
    for name, given in context.params.items():
        if name in ("message", "file", "project", "carry_on", "yes", "env_file") or given in (None, False):
            continue
        flag = "--" + name.replace("_", "-")
        values = given if isinstance(given, list | tuple) else [given]
        arguments += [flag if value is True else f"{flag}={_without_surrogates(value)}" for value in values]
    return arguments


def _without_surrogates(argument: str) -> str:
    return os.fsencode(argument).decode(errors="replace")


@app.command()
def reply(context: typer.Context, text: list[str], env_file: EnvFile = None) -> None:
    """Answer the paused loop and go on with it. A lone - reads the answer unseen, as suits a secret."""
    with quick_imports():
        from bot.cli import headless

    settings = _settings(context, env_file)
    answer = _read_unseen() if text == ["-"] else " ".join(text)
    run_and_exit(headless.reply(settings, _without_surrogates(answer)))


def _read_unseen() -> str:
    from bot.terminal.session import prompt_for_secret

    answer = prompt_for_secret("Answer: ") if sys.stdin.isatty() else sys.stdin.read().replace("\r\n", "\n")
    if not answer.strip():
        raise UserError("Standard input held no answer. Pipe one in, or give it as an argument.")
    return answer.strip()


@app.command()
def resume(context: typer.Context, env_file: EnvFile = None) -> None:
    """Go on with a paused, interrupted or stopped loop."""
    with quick_imports():
        from bot.cli import headless

    run_and_exit(headless.resume(_settings(context, env_file)))


@app.command()
def cancel(context: typer.Context, env_file: EnvFile = None) -> None:
    """End the loop and keep its work."""
    with quick_imports():
        from bot.cli import headless

    run_and_exit(headless.cancel(_settings(context, env_file)))


@app.command()
def status(
    context: typer.Context,
    as_json: Annotated[bool, typer.Option("--json", help="For scripts.")] = False,
    env_file: EnvFile = None,
) -> None:
    """List all loops, oldest first."""
    from bot.cli import maintenance

    run_and_exit(maintenance.status(_settings(context, env_file), as_json=as_json))


@app.command()
def verify(
    context: typer.Context,
    write_baseline: Annotated[bool, typer.Option("--write-baseline", help="Record today's failures as old.")] = False,
    project: Annotated[Path, _flag("PATH", "A repository; by default the one you are in.")] = Path(),
    env_file: EnvFile = None,
) -> None:
    """Run the gate on the working tree. Exits 0 for nothing new, 1 for new failures, 2 if it could not judge."""
    with quick_imports():
        from bot.cli import verify

    run_and_exit(verify.verify(_settings(context, env_file), project, write_baseline=write_baseline))


@app.command()
def vault(
    context: typer.Context,
    directory: Annotated[Path, typer.Argument(metavar="DIR", help="The vault. Tasks go in its Needs_Action.")],
    once: Annotated[bool, typer.Option("--once", help="One cycle, until its tasks end or wait.")] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Say what a cycle would do, and change nothing.")] = False,
    env_file: EnvFile = None,
    plans: Annotated[
        bool, typer.Option("--plans", help="With --dry-run: have each task planned, and show what needs approval.")
    ] = False,
) -> None:
    """Work through a folder of task files, cycle after cycle."""
    with quick_imports():
        from bot.cli import serve

    work = serve.vault(_settings(context, env_file), directory, once=once, dry_run=dry_run, plans=plans)
    run_and_exit(work, when_stopped=INTERRUPTED if once else 0)


@app.command()
def setup(
    context: typer.Context,
    env_file: EnvFile = None,
    part: Annotated[
        list[str] | None,
        typer.Argument(help="Only this: model, telegram, vault, mail, timezone, business, bank, mastodon or bluesky."),
    ] = None,
) -> None:
    """Answer the first-run questions, get the link that makes you the bot's owner, and set up office work."""
    from bot.cli.setup import offer_more, pair, set_up

    file, name = _settings_file(context, env_file), " ".join(part or ()).lower()
    if not name:
        _ask_questions(context, env_file)
        pair(_settings(context, env_file))
    if name in ("", "accounts"):
        offer_more(file)
        return
    set_up(name, file)
    if name == "telegram":
        pair(_settings(context, env_file))


def _settings_file(context: typer.Context, env_file: Path | None) -> Path:
    from bot.settings.files import home_of

    return env_file or context.obj or home_of(None) / ".env"


def _ask_questions(context: typer.Context, env_file: Path | None) -> None:
    from bot.cli.setup import ask_first_run_questions

    if not ask_first_run_questions(_settings_file(context, env_file)):
        raise typer.Exit


@app.command()
def doctor(context: typer.Context, env_file: EnvFile = None) -> None:
    """Check the settings, token, agent, login, sandbox, git and disk. Exits 0 when all is well."""
    from bot.cli import doctor

    run_and_exit(doctor.doctor(env_file or context.obj))


@app.command()
def mail_login(context: typer.Context, env_file: EnvFile = None) -> None:
    """Log in to an Outlook or Microsoft 365 mailbox, with a code for any browser."""
    from bot.cli import mail_login

    run_and_exit(mail_login.mail_login(_settings(context, env_file)))


@app.command()
def worker(context: typer.Context, env_file: EnvFile = None) -> None:
    """Run turns and checks for a bot on another machine."""
    with quick_imports():
        from bot.cli import serve

    run_and_exit(serve.work(_settings(context, env_file)), when_stopped=0)


@app.command()
def backup(context: typer.Context, file: Path, env_file: EnvFile = None) -> None:
    """Save the database and what goes with it in a new .tar.gz file. The bot may be running."""
    from bot.cli import maintenance

    maintenance.back_up(_settings(context, env_file), file)


@app.command()
def restore(context: typer.Context, file: Path, env_file: EnvFile = None) -> None:
    """Unpack a backup into a RALPH_HOME that has no database."""
    from bot.cli import maintenance

    maintenance.restore(_settings(context, env_file), file)


@app.command()
def tidy(context: typer.Context, env_file: EnvFile = None) -> None:
    """Clear what is older than RALPH_KEEP_DAYS, as `serve` does once a day."""
    from bot.cli import maintenance

    run_and_exit(maintenance.tidy(_settings(context, env_file)))


@app.command()
def demo() -> None:
    """Take a tour that needs no account, key or network."""
    from bot.demo.tour import run_demo

    raise typer.Exit(run_demo())


def main() -> None:
    # Imports make many objects and no garbage. At the default of 700 the collector takes a sixth of the start.
    gc.set_threshold(20_000)
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(errors="replace")  # type: ignore[union-attr]
    try:
        app()
    except (UserError, OSError) as error:
        print(f"ralphbot: {error}", file=sys.stderr)
        sys.exit(BAD_USAGE)
    except KeyboardInterrupt:
        sys.exit(INTERRUPTED)


def run_and_exit(work: Coroutine[Any, Any, int], *, when_stopped: int = INTERRUPTED) -> NoReturn:
    """Runs the work and exits with its code. Ctrl-C, SIGTERM and a closed terminal cancel it once."""

    async def main() -> int:
        task = asyncio.create_task(work)
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:
                asyncio.get_running_loop().add_signal_handler(number, cancel_once, task)
        try:
            return await task
        except asyncio.CancelledError:
            _exit_now(when_stopped)

    _watch_children_without_threads()
    raise SystemExit(asyncio.run(main()))


def _watch_children_without_threads() -> None:
    """Does what Python does by itself from 3.12 on. Before that, it starts a thread for every process."""
    if sys.version_info < (3, 12) and sys.platform == "linux":
        with suppress(OSError, AttributeError):
            os.close(os.pidfd_open(os.getpid()))
            asyncio.set_child_watcher(asyncio.PidfdChildWatcher())


def _exit_now(code: int) -> NoReturn:
    """Exits without waiting for threads, since an import or a transcription takes many seconds."""
    for stream in (sys.stdout, sys.stderr):
        with suppress(OSError):
            stream.flush()
    os._exit(code)
