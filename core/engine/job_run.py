"""What each kind of job does in a loop's workspace."""

from dataclasses import dataclass, replace
from typing import assert_never

import structlog

from core.agents.protocol import Activity, Usage
from core.agents.registry import AgentRegistry
from core.checks.gate import Gate
from core.engine.child_work import ChildWork
from core.engine.commit_messages import commit_message, purpose_of, topic_of
from core.engine.installer import UNFINISHED
from core.engine.network import is_left_open
from core.engine.page_check import check_page
from core.engine.recipe_search import RecipeSearch
from core.engine.review import review
from core.engine.turns import Reporter, Turns, agent_of, vault_for
from core.engine.workspace import LoopWorkspace
from core.git.commits import DRAFT, UPKEEP, Tip
from core.loop import events as e
from core.loop import jobs as j
from core.loop.merge_events import named_conflicts
from core.loop.state import Loop
from core.loop.verdict import Verdict
from core.ports import Actions
from core.projects.dependencies import SetupError
from core.sandbox.access import Network, Refusals
from core.tasks import in_thread
from core.text import printable

log = structlog.get_logger()

DELETED = "The directory was deleted during the turn. It is back as of the last checkpoint, without that turn's work."
VIEWS = "Update the task file"


@dataclass
class JobRun:
    """One run of a job, and the commits that it made."""

    loop: Loop
    workspace: LoopWorkspace
    agents: AgentRegistry
    executor: Actions
    observe: Reporter
    refusals: Refusals
    head: str
    changed_since: str = ""
    was_interrupted: bool = False
    """An earlier job left work that is not committed."""

    @property
    def turns(self) -> Turns:
        return Turns(self.agents, self.workspace, self.loop, self.report, self.refusals)

    @property
    def agent_name(self) -> str:
        return self.agents.name_of(self.loop.agent)

    @property
    def network(self) -> Network:
        return self.turns.network.of_checks(self.agent_name)

    async def open_gate(self) -> Gate:
        """The gate, whose checks read what the loop's agent may read."""
        vault = vault_for(self.loop, self.turns.network.reach(self.agent_name))
        return await self.workspace.gate(network=self.network, vault=vault)

    async def report(self, seen: Activity | Usage | e.JobNews) -> None:
        await self.observe(self.workspace.masked(seen) if isinstance(seen, Activity) else seen)

    async def perform(self, job: j.Job, *, is_open: bool) -> e.Outcome:
        if self.loop.is_child and isinstance(job, j.Close) and (job.ending == "done" or not self.loop.directory):
            await in_thread(self.workspace.remove)
            return e.ChildClosed()
        if isinstance(job, j.SaveForPause | j.Close) and not self.loop.directory:
            return e.Closed()
        if isinstance(job, j.RunTurn) and self.loop.is_exposed and not self.loop.warned_of_network:
            await self.warn_of_network()
        if not is_open:
            await self.workspace.open(self.loop)
        await self.workspace.drop_interrupted_checks()
        await self.workspace.trial.end(accepted=self.loop.head)
        await self.commit_attachments()
        if self.loop.directory:
            await self.commit_user_changes(stood_still=not is_open or isinstance(job, j.PrepareChild | j.MergeChild))
        self.was_interrupted = self.workspace.user_changes.work_is_uncommitted
        if isinstance(job, j.RunTurn | j.RunAction):
            self.workspace.user_changes.begin_work()
        outcome = await self.run(job)
        # What an action writes is committed by the job after it.
        if not isinstance(job, j.RunAction):
            self.workspace.user_changes.end_work()
        if outcome == e.ChildClosed(has_work=False):
            await in_thread(self.workspace.remove)
        return outcome

    async def warn_of_network(self) -> None:
        sandbox = self.workspace.sandbox
        if is_left_open(sandbox, self.loop, self.agent_name):
            await self.report(e.NetworkLeftOpen(sandbox.name))

    async def run(self, job: j.Job) -> e.Outcome:  # noqa: C901 (a table)
        assert not isinstance(job, j.Wait | j.AwaitChildren)
        match job:
            case j.Prepare():
                return await self.prepare()
            case j.RunTurn("setup"):
                return await self.setup_turn()
            case j.RunTurn("review"):
                return await self.review()
            case j.RunTurn():
                return await self.turn(job)
            case j.RunMerge():
                return await self.merge()
            case j.PrepareChild():
                return await self.prepare_child(job)
            case j.MergeChild():
                return await self.merge_child(job)
            case j.TakeBaseline() | j.RunGate():
                return await self.noting_refusal(await self.gate(job))
            case j.RunHiddenChecks():
                return await self.hidden_checks()
            case j.CheckPage():
                return await self.noting_refusal(await self.check_page(job))
            case j.RunAction():
                return await self.executor.act(self.loop, job.action, self.workspace.directory)
            case j.Revert():
                return await self.revert(job)
            case j.SaveForPause():
                await self.save_work()
                return e.Completed()
            case j.Close():
                return await (self.close_child() if self.loop.is_child else self.close(job))
            case _:
                assert_never(job)

    async def prepare(self) -> e.Prepared:
        await self.workspace.take_in(self.loop.attachments)
        if self.loop.project:
            # A push would carry the attachments, so they come after the base, where every diff shows them.
            self.head = await self.workspace.repository.head()
        else:
            self.head = await self.workspace.repository.checkpoint(f"Start: {self.loop.title}")
        notes = tuple(filter(None, [self.workspace.learnings]))
        return e.Prepared(str(self.workspace.directory), notes, await self.workspace.started_on())

    async def commit_attachments(self) -> None:
        if self.loop.project and self.loop.attachments and self.loop.base and self.head == self.loop.base:
            await self.workspace.take_in(self.loop.attachments)
            self.head = await self.workspace.repository.checkpoint("Add the attached files", purpose=DRAFT)

    async def commit_user_changes(self, *, stood_still: bool) -> None:
        """Commits what a person wrote while the loop stood still, and the files that they sent, apart from the work."""
        workspace, changes = self.workspace, self.workspace.user_changes
        sent = workspace.attachments.awaited(file for guidance in self.loop.unread for file in guidance.files)
        share = bool(self.loop.children)
        if changes.work_is_uncommitted:
            if sent:
                # `head` stays, so that a repeated turn still counts this work as its own.
                await self.commit_unfinished()
                changes.end_work()
                await workspace.take_in(sent, share=share)
                await changes.commit()
            return
        if stood_still or sent:
            self.head = await changes.commit()
        if sent:
            await workspace.take_in(sent, share=share)
            self.head = await changes.commit()

    async def turn(self, job: j.RunTurn) -> e.Outcome:
        loop, workspace = self.loop, self.workspace
        if job.kind == "work" and not loop.is_child:
            await self.watch_goals()
        elif loop.is_child and loop.merge:
            # The steps that passed may have added packages.
            await workspace.shell(writable=True, network=self.network)
            await self.install_again()
        commits = workspace.repository.commits
        if (staying := await in_thread(workspace.show, loop)) and not self.was_interrupted:
            # These views are committed, and must not pass for the agent's work.
            self.head = await workspace.repository.checkpoint(VIEWS, force=staying, purpose=UPKEEP)
        if tip := await commits.tip():
            self.head = self.start_of_turn(tip, job.kind)
        actions = await self.executor.offered(loop) if job.kind in ("plan", "work") else {}
        outcome = await self.turns.take(job.kind, actions)
        if not await workspace.is_intact():
            await workspace.open(loop)
            return e.Crashed(DELETED)
        message, purpose = commit_message(loop, job.kind, outcome), purpose_of(loop, job.kind, outcome)
        if self.turns.network.question_after(job, outcome):
            # The turn runs again after the answer.
            purpose = replace(purpose, kind="draft")
        last = await commits.tip()
        before, self.head = self.head, await workspace.commit(loop, message, purpose=purpose)
        self.changed_since = before if self.head != before else ""
        if last and last.commit == self.head:
            self.head = await workspace.repository.finish_draft(workspace.masked(message), purpose)
        return outcome

    async def watch_goals(self) -> None:
        if goals := [check.command for check in self.loop.checks if check.goal]:
            await (await self.open_gate()).watch(goals)

    def start_of_turn(self, tip: Tip, kind: j.TurnKind) -> str:
        """The commit that a turn's changes count from. What an interrupted run of it left counts among them."""
        if tip.topic != topic_of(self.loop, kind):
            return tip.commit
        is_unrecorded = (
            not self.loop.before_cleanup if kind == "cleanup" else self.loop.step and not self.loop.step.base
        )
        return tip.since if is_unrecorded else self.head

    async def commit_draft(self) -> str:
        """Commits what lies in the directory, before a job whose own writes are dropped."""
        return await self.workspace.repository.checkpoint(UNFINISHED, purpose=DRAFT)

    async def commit_unfinished(self) -> str:
        """Commits what an interrupted turn left, as a draft that the next turn finishes."""
        loop = self.loop
        kind: j.TurnKind = "cleanup" if loop.proven and loop.mode.cleans_up and not loop.has_work else "work"
        message, purpose = commit_message(loop, kind, e.CutShort()), purpose_of(loop, kind, e.CutShort())
        return await self.workspace.commit(loop, message, purpose=purpose)

    async def noting_refusal(self, outcome: e.Outcome) -> e.Outcome:
        if isinstance(outcome, Verdict | e.PageChecked) and outcome.problems:
            await self.workspace.repository.commits.mark_refused()
        return outcome

    async def merge(self) -> e.Merged:
        workspace = self.workspace
        await self.commit_draft()
        merge = await workspace.merge(self.loop)
        baseline = None
        if merge.commit != merge.ours:
            gate = await self.open_gate()
            # If the merge broke the install, the gate says so.
            await self.install_again()
            async with workspace.running_checks():
                baseline = await gate.take_in(merge)
        self.head = await workspace.throwaway.head()
        return e.Merged(merge, baseline)

    def work_of(self, child_id: str) -> ChildWork:
        child = self.loop.with_id(child_id)
        assert child
        return ChildWork(self.loop, self.workspace, child)

    async def prepare_child(self, job: j.PrepareChild) -> e.ChildPrepared:
        await self.watch_goals()
        self.head = await self.workspace.commit(self.loop, VIEWS, purpose=UPKEEP)
        return await self.work_of(job.child).hand_out(self.head)

    async def merge_child(self, job: j.MergeChild) -> e.ChildMerged:
        accepted = self.head = await self.workspace.commit(self.loop, VIEWS, purpose=UPKEEP)
        try:
            merged = await self.work_of(job.child).merge()
            verdict = None if merged.merge.conflicts else await self.gate(j.RunGate(job.final))
            assert not isinstance(verdict, e.RecipesTried)
            if verdict and not verdict.problems:
                self.workspace.trial.note_passed()
                accepted = merged.merge.commit
            else:
                await self.workspace.trial.end(accepted=accepted)
        finally:
            self.head = accepted
        return replace(merged, verdict=verdict)

    async def close_child(self) -> e.ChildClosed:
        """Saves the work of a child that will not be merged."""
        await self.save_work()
        changed = await self.workspace.repository.changed_files(self.loop.fork)
        return e.ChildClosed(has_work=bool(changed or await self.workspace.uncommitted_work()))

    async def conflicts_left(self) -> str:
        return named_conflicts(await self.workspace.merging.unresolved())

    async def setup_turn(self) -> e.Outcome:
        assert self.workspace.installer
        async with self.workspace.installer.searching():
            await self.workspace.shell(writable=True, network=self.network)
            self.head = await self.commit_draft()
            async with self.workspace.running_checks():
                return await self.turns.take("setup", {})

    async def review(self) -> e.Outcome:
        workspace = self.workspace
        if self.loop.mode.critic_is_default and not self.agents.takes_all_turns(agent_of(self.loop)):
            return e.Completed()
        await workspace.shell(writable=True, network=self.network)
        self.head = await workspace.commit(self.loop, VIEWS, purpose=UPKEEP)
        async with workspace.leaving_no_trace():
            return await review(self.turns)

    async def hidden_checks(self) -> e.HiddenChecksRan:
        loop, workspace = self.loop, self.workspace
        self.head = await self.commit_draft()
        gate = await self.open_gate()
        async with workspace.leaving_no_trace():
            return await gate.run_hidden(loop.review, loop.checks, await workspace.start_of_work(gate))

    async def gate(self, job: j.TakeBaseline | j.RunGate) -> Verdict | e.RecipesTried:
        loop, workspace = self.loop, self.workspace
        # What the checks write is dropped, and what a person edited during a pause must not go with it.
        self.head = await self.commit_draft()
        if isinstance(job, j.TakeBaseline) and workspace.installer:
            async with workspace.installer.searching():
                search = RecipeSearch(workspace, loop, self.agents.takes_all_turns(agent_of(loop)), self.network)
                return await search.run()
        if conflicts := await self.conflicts_left():
            return Verdict(problems=f"The merge's conflict markers are still in {conflicts}. Resolve each conflict.")
        if loop.is_child:
            # Its parent runs the checks, on the merged work.
            return Verdict()
        gate = await self.open_gate()
        if problems := await self.install_again():
            return Verdict(problems=problems)
        async with workspace.running_checks() as ignored:
            verdict = await self.run_checks(gate, job)
        if workspace.ignored_files and ignored and verdict.ran:
            return replace(verdict, off_branch=await in_thread(workspace.ignored_files.caution, ignored))
        return verdict

    async def install_again(self) -> str:
        """Returns what went wrong, if the work has broken the recipe. An install that hangs is for the user."""
        try:
            if self.workspace.installer:
                await self.workspace.installer.refresh(network=self.network, is_merged=bool(self.loop.children))
        except SetupError as error:
            if error.timed_out:
                raise
            return f"The project no longer installs: `{error.command}` {error.how}.\n{error.output}"
        return ""

    async def run_checks(self, gate: Gate, job: j.TakeBaseline | j.RunGate) -> Verdict:
        loop = self.loop
        if isinstance(job, j.TakeBaseline):
            return await gate.take_baseline([check.command for check in loop.checks if not check.goal])
        strict = job.final or loop.mode.stories
        verdict = await gate.judge(
            loop.checks,
            goals=job.final,
            strict=strict,
            excused=loop.excused,
            dropped=loop.dropped,
            start=await self.workspace.start_of_work(gate),
        )
        for ran in verdict.ran:
            log.info(f"check {ran.outcome}", loop=loop.id, command=ran.check.command)
        return verdict

    async def check_page(self, job: j.CheckPage) -> e.Outcome:
        await self.workspace.shell(writable=True, network=self.network)
        self.head = await self.commit_draft()
        async with self.workspace.running_checks():
            return await check_page(self.turns, job.page)

    async def revert(self, job: j.Revert) -> e.Completed:
        self.head = await self.workspace.revert(self.loop, job.to)
        self.was_interrupted = False
        return e.Completed()

    async def save_work(self) -> None:
        workspace = self.workspace
        await (self.commit_unfinished() if self.was_interrupted else workspace.commit(self.loop, VIEWS, purpose=UPKEEP))
        try:
            await workspace.publish()
        finally:
            self.head = await workspace.throwaway.head()

    async def close(self, job: j.Close) -> e.Closed:
        loop, workspace = self.loop, self.workspace
        if loop.revert_to:
            await self.revert(j.Revert(loop.revert_to))
        await self.save_work()
        changed = await workspace.repository.changed_files(loop.start_of_work)
        await workspace.list_mail_files(loop, self.head)
        leaked = await workspace.leaked(loop)
        kept = await workspace.ignored_files.keep(loop.files) if workspace.ignored_files else []
        off_branch = await in_thread(workspace.ignored_files.summary, kept) if workspace.ignored_files else ""
        if conflicts := await self.conflicts_left():
            unmerged = f"The merge of {loop.merge_from} is not on the branch, since conflicts are left in {conflicts}."
            off_branch = f"{unmerged}\n{off_branch}".strip()
        await in_thread(workspace.clear)
        paths = [] if job.ending == "cancelled" else await workspace.to_send(loop, self.head)
        bundle = await workspace.send_out(paths, self.head)
        shown = await in_thread(tuple, map(printable, changed))
        return e.Closed(shown, tuple(bundle.files), tuple(bundle.unsent), leaked, off_branch)
