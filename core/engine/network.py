"""Which network a loop's commands get, and which of the hosts that they were refused become a question."""

from dataclasses import dataclass, field, replace
from typing import Literal

from core.agents.hosts import hosts_of
from core.agents.protocol import Agent
from core.agents.registry import split_model
from core.hosts import Host
from core.loop import events as e
from core.loop.host_events import worth_asking
from core.loop.jobs import Job, RunTurn
from core.loop.state import Loop
from core.loop.verdict import Verdict
from core.sandbox.access import Access, Network, Refusals
from core.sandbox.sandbox import Sandbox

Reach = Literal["open", "filtered", "closed"]


def reach_of(sandbox: Sandbox, loop: Loop | None, agent: str) -> Reach:
    """How much of the network the loop has with that agent, where RALPH_NETWORK is not off."""
    if sandbox.can_filter and _is_to_be_filtered(sandbox, loop, agent):
        return "filtered"
    # Every other agent needs a network to reach its model.
    return "closed" if loop and loop.has_read_mail and split_model(agent)[0] == "builtin" else "open"


def is_left_open(sandbox: Sandbox, loop: Loop, agent: str) -> bool:
    """Whether the loop has the whole network only because this sandbox cannot narrow it."""
    is_open = reach_of(sandbox, loop, agent) == "open" or sandbox.name == "none"
    return is_open and _is_to_be_filtered(sandbox, loop, agent)


def _is_to_be_filtered(sandbox: Sandbox, loop: Loop | None, agent: str) -> bool:
    if sandbox.asks is not None:
        return sandbox.asks
    # Nobody knows where the operator's own command reaches its model.
    return bool(loop and loop.is_exposed) and split_model(agent)[0] != "command"


@dataclass(frozen=True)
class JobNetwork:
    """Gives the shells of one job or answer turn their network, and collects what they are refused."""

    sandbox: Sandbox
    loop: Loop | None
    standing_hosts: tuple[str, ...] = ()
    refusals: Refusals = field(default_factory=Refusals)

    def reach(self, agent: str) -> Reach:
        return reach_of(self.sandbox, self.loop, agent)

    def of_turn(self, name: str, agent: Agent) -> Network:
        network = self.of_checks(name)
        return replace(network, listed=(*network.listed, *hosts_of(agent))) if isinstance(network, Access) else network

    def of_checks(self, agent: str) -> Network:
        """The network of installs and checks, which run what the agent wrote and have no need of its model."""
        if (reach := self.reach(agent)) != "filtered":
            return reach == "open"
        approved = (*self.standing_hosts, *(self.loop.approved_hosts if self.loop else ()))
        return Access(self.sandbox.allowed_hosts, tuple(map(Host.parse, approved)), self.refusals)

    @property
    def held(self) -> e.HostsHeld | None:
        """The question about the hosts that were refused so far, if there is one to ask."""
        hosts = worth_asking(self.loop, self.refusals.of("unknown")) if self.loop else ()
        return e.HostsHeld(hosts) if hosts else None

    def question_after(self, job: Job, outcome: e.Outcome) -> e.HostsHeld | None:
        """The question that takes the place of the outcome. Installs and checks that passed have missed nothing."""
        is_due = not isinstance(outcome, e.CommandHeld) if isinstance(job, RunTurn) else _went_wrong(outcome)
        return self.held if is_due else None

    def news(self, asked: e.HostsHeld | None) -> e.HostsRefused | None:
        """The refusals, less those that the question names."""
        unknown = tuple(host for host in self.refusals.of("unknown") if not (asked and host in asked.hosts))
        private = self.refusals.of("private")
        return e.HostsRefused(unknown, private) if unknown or private else None


def _went_wrong(outcome: e.Outcome) -> bool:
    match outcome:
        case Verdict():
            return bool(outcome.problems or outcome.red or outcome.left_out)
        case e.RecipesTried():
            return bool(outcome.problem) or not outcome.worth_storing or _went_wrong(outcome.baseline)
        case e.ChildMerged(verdict=Verdict() as verdict):
            return bool(verdict.problems)
        case e.HiddenChecksRan():
            return bool(outcome.failed)
        case e.PageChecked():
            return bool(outcome.problems)
    return isinstance(outcome, e.Obstacle)
