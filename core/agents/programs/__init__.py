"""Agents that are programs of their own, each reduced to the events of `core.agents.protocol`."""

from collections.abc import Mapping
from importlib import import_module

from core.agents.protocol import Agent

PROGRAMS = ("claude", "codex", "gemini", "opencode")


def make_program(name: str, variables: Mapping[str, str], passed_on: Mapping[str, str]) -> Agent:
    """Each has a module of its name, with a class such as `ClaudeAgent`."""
    module = import_module(f"{__name__}.{name}")
    agent: Agent = getattr(module, f"{name.capitalize()}Agent")(variables, passed_on)
    return agent
