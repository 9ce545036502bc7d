"""What getting a project ready does to a loop: the engine looks for a recipe, then the agent, then the user."""

from dataclasses import replace

from core.loop import events as e
from core.loop import notices
from core.loop.draft import Draft
from core.loop.gate_events import baseline_taken
from core.loop.results import SetupResult
from core.loop.state import Pause, Setup
from core.loop.task import ProjectSettings, Recipe

MAX_SETUP_TURNS = 2


def settings_read(loop: Draft, settings: ProjectSettings) -> None:
    if loop.project:
        loop.project = replace(loop.project, settings=settings)
        loop.dropped += settings.dropped


def recipes_tried(loop: Draft, tried: e.RecipesTried) -> None:
    loop.recipe = tried.recipe
    loop.setup = replace(loop.setup, problem=tried.problem, baseline=tried.baseline, proposal=None)
    if tried.agent_may_help and loop.setup.turns < MAX_SETUP_TURNS:
        loop.setup = replace(loop.setup, turn_is_due=True)
    elif tried.needs_user:
        # Whatever the user answers is worth new turns.
        loop.setup = replace(loop.setup, turns=0)
        loop.hold(Pause("setup", tried.problem))
    else:
        if tried.worth_storing:
            loop.tell(notices.RecipeFound(tried.recipe, _own_checks(loop, tried)))
        accept_baseline(loop)


def _own_checks(loop: Draft, tried: e.RecipesTried) -> tuple[str, ...]:
    """The project's checks. A loop whose task file gave the commands has learned nothing of them."""
    if loop.project and any(not check.goal for check in loop.checks):
        return loop.project.settings.checks
    return (*(ran.check.command for ran in tried.baseline.ran), *tried.baseline.left_out)


def setup_turn_ended(loop: Draft, outcome: e.Outcome) -> None:
    """A turn that breaks off uses up one of the agent's tries, and one that finds nothing uses up all."""
    turns, proposal = MAX_SETUP_TURNS, None
    if isinstance(outcome, SetupResult):
        command, checks = "" if outcome.setup == "true" else outcome.setup, tuple(filter(None, outcome.checks))
        if command or checks:
            turns, proposal = loop.setup.turns + 1, Recipe(command, "agent", checks)
    elif isinstance(outcome, e.Crashed):
        turns = loop.setup.turns + 1
    try_again = proposal is None and turns < MAX_SETUP_TURNS
    loop.setup = replace(loop.setup, turns=turns, proposal=proposal, turn_is_due=try_again)


def accept_baseline(loop: Draft) -> None:
    baseline, loop.setup = loop.setup.baseline, Setup()
    baseline_taken(loop, baseline)


def recipe_set(loop: Draft, command: str) -> None:
    """The search starts again with the user's command. A loop that has its baseline keeps the recipe behind it."""
    if not loop.project or loop.has_baseline:
        return
    settings = replace(loop.project.settings, setup=command, recipe=None)
    loop.project = replace(loop.project, setup=command, settings=settings)
    loop.setup = Setup()
    if loop.directory and (loop.state == "running" or (loop.pause and loop.pause.reason == "setup")):
        loop.go_on()
