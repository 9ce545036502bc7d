"""The rules of a watch, one look after another, with no forge and no database."""

import random
from dataclasses import replace

import pytest

from bot.background import watch_rules as rules
from bot.background.watch_rules import PullView, Push, Start, Tell, after_failure, decide
from core.loop.modes import SPRINT
from core.loop.state import Limits, Loop, Used
from core.projects.forges.protocol import CheckRun, Comment, ForgeError, ForgeUnavailable, Pull
from storage.sqlite.watches import Watch

PULL = Pull(3, "u", "Title", "", "open", True, "ralph/fix", "a", "main", False)


def check(state, name="ci", run=1):
    return CheckRun(f"{name}{run}", name, state)


def comment(key, text="Rename it", author="ann", **more):
    return Comment(str(key), author, text, 0, **more)


class Looks:
    """Plays the part of the watcher: it keeps the watch, and does what each look says."""

    def __init__(self, **watch):
        self.watch = Watch("u", 3, "11", "11", "pr1", "first", **watch)
        self.view = PullView(0, PULL, "a", writers={"ann", "renovate[bot]"})

    def __call__(self, **shown):
        """All that is done until the watch rests."""
        pull = {name: shown.pop(name) for name in ("head", "state", "conflicts") if name in shown}
        self.view = replace(self.view, pull=replace(self.view.pull, **pull), **shown)
        done = []
        while self.watch.is_on:
            before = self.watch
            self.watch, action = decide(before, self.view)
            if not action and self.watch == before:
                break
            done += filter(None, [action])
            self._do(action)
        return done

    def _do(self, action):
        watch, view = self.watch, self.view
        if isinstance(action, Start):
            limits = Limits(budget_usd=watch.grant_usd)
            loop = Loop(f"f{len(watch.costs)}", "11", "11", SPRINT, limits, "", "", 0, state="running")
            loop.allowance_from = Used(usd=watch.budget_usd - watch.spent_usd - watch.grant_usd)
            self.watch = replace(watch, costs=watch.costs | {loop.id: 0})
            self.view = replace(view, follow_up=loop)
        elif isinstance(action, Push):
            head = action.loop.head
            self.watch = replace(watch, unpushed="", onto=head, pushed_at=view.now)
            own = (*view.own, view.pushed)
            self.view = replace(view, pull=replace(view.pull, head=head), pushed=head, own=own, checks=())

    def ends(self, commit, how="done", usd=None, **shown):
        return self(follow_up=replace(self.view.follow_up, state=how, head=commit, cost_usd=usd), **shown)


def kinds(actions):
    return [action.news if isinstance(action, Tell) else type(action).__name__ for action in actions]


@pytest.mark.parametrize(
    ("states", "done"),
    [
        ("", []),
        ("running", []),
        ("passed running", []),
        ("failed running", []),
        ("passed skipped", ["green"]),
        ("passed cancelled", ["cancelled checks"]),
        ("failed cancelled", ["Start"]),
        ("failed failed passed", ["Start"]),
    ],
)
def test_what_the_checks_lead_to_happens_once(states, done):
    looks = Looks()
    assert kinds(looks(checks=[check(state, str(place)) for place, state in enumerate(states.split())])) == done
    assert looks() == []


@pytest.mark.parametrize(("checks", "news"), [([], "no checks"), ([check("running")], "stalled")])
def test_checks_that_never_end_are_told_once(checks, news):
    looks = Looks()
    assert looks(checks=checks) == []
    assert kinds(looks(now=rules.STALLED_SECONDS + 1)) == [news]
    assert looks(now=10**6) == []


def test_all_that_is_new_goes_into_one_follow_up_and_each_head_has_its_own_checks():
    looks, red, said = Looks(), check("failed"), comment(1)
    assert looks(checks=[red, check("running", "slow")], comments=[said], conflicts=True) == []
    assert looks(checks=[red, check("passed", "slow")]) == [Start((red,), (said,), "main")]
    assert looks(comments=[said, comment(2)], conflicts=False) == []
    assert kinds(pushed := looks.ends("b")) == ["Push", "Start"] and pushed[1] == Start(comments=(comment(2),))
    assert kinds(looks.ends("c")) == ["Push"]
    assert looks(checks=[red]) == [Start((red,))]


@pytest.mark.parametrize(
    ("said", "counts"),
    [
        (comment(1, author="eve"), False),
        (comment(1, author="renovate[bot]"), False),
        (comment(1, "", verdict="approved"), False),
        (comment(1, "LGTM, thanks! 🎉", verdict="approved"), False),
        (comment(1, "👍"), False),
        (comment(1, "LGTM, but mend the typo", verdict="approved"), True),
        (comment(1, "", verdict="changes requested"), True),
        (comment(1, "改名"), True),
    ],
)
def test_whose_comments_count(said, counts):
    looks = Looks()
    assert looks(comments=[said]) == ([Start(comments=(said,))] if counts else [])
    assert rules.new_comments(looks.watch, [said]) == []


def test_comments_beyond_the_limit_wait_for_the_next_follow_up():
    looks, many = Looks(), [comment(number) for number in range(rules.MAX_COMMENTS + 1)]
    assert looks(comments=many) == [Start(comments=tuple(many[:-1]))]
    assert looks.ends("b")[-1] == Start(comments=(many[-1],))


@pytest.mark.parametrize(
    ("commit", "how", "done"), [("a", "done", ["unchanged"]), ("b", "stopped", ["stopped"]), ("b", "cancelled", [])]
)
def test_only_a_change_that_ended_done_is_pushed_and_nothing_starts_again(commit, how, done):
    looks = Looks()
    looks(checks=[check("failed")], comments=[comment(1)], conflicts=True)
    assert kinds(looks.ends(commit, how)) == done
    assert looks() == []


def test_it_asks_once_after_three_follow_ups_and_a_yes_loses_no_cause():
    looks = Looks()
    for commit in "bcd":
        assert kinds([*looks(checks=[check("failed")]), *looks.ends(commit)]) == ["Start", "Push"]
    assert kinds(looks(checks=[check("failed")])) == ["count"]
    assert looks(comments=[comment(1)]) == []
    looks.watch = looks.watch.granted()
    assert looks() == [Start((check("failed"),), (comment(1),))]


def test_follow_ups_draw_on_one_budget():
    looks = Looks(budget_usd=1, grant_usd=1)
    looks(comments=[comment(1)])
    looks.ends("b", usd=0.75, comments=[comment(2)])
    assert looks.view.follow_up.left.usd == 0.25
    assert kinds(looks.ends("c", usd=0.5, comments=[comment(3)])) == ["Push", "budget"]
    looks.watch = looks.watch.granted()
    assert kinds(looks()) == ["Start"] and looks.view.follow_up.left.usd == 1


def test_someone_elses_push_asks_once_and_a_yes_goes_on_from_it_with_the_work_that_waited():
    looks = Looks()
    looks(comments=[comment(1)])
    assert kinds(looks.ends("b", head="x", checks=[check("passed")])) == ["their push"]
    assert looks(head="y") == [] and looks.watch.unpushed == "f0"
    looks.watch = looks.watch.granted()
    assert looks() == [Start(merge_from="ralph/fix")]
    assert kinds(looks.ends("c", "stopped")) == ["stopped"]
    looks.watch = looks.watch.granted()
    assert looks() == [Start(merge_from="ralph/fix")] and looks.watch.unpushed == "f0"


def test_a_yes_to_a_push_that_was_taken_back_is_not_good_for_the_next():
    looks = Looks()
    looks(head="x")
    looks.watch = looks.watch.granted()
    assert looks(head="a") == [] and kinds(looks(head="y")) == ["their push"]


def test_a_forge_that_lags_is_no_one_elses_push_but_a_rewind_is():
    looks = Looks()
    looks(comments=[comment(1)])
    looks.ends("b")
    assert looks(head="a", checks=[check("failed")]) == []
    assert kinds(looks(now=rules.LAG_SECONDS + 1)) == ["their push"]


def test_a_push_that_a_kill_left_unrecorded_is_the_bots_own():
    looks = Looks()
    looks(comments=[comment(1)])
    assert kinds(looks.ends("b", head="b")) == ["Push"]


def test_work_that_the_users_own_push_overtook_is_merged_with_it_unasked():
    looks = Looks()
    looks(comments=[comment(1)])
    assert looks.ends("b", head="u", pushed="u", own=["a"]) == [Start(merge_from="ralph/fix")]


@pytest.mark.parametrize("state", ["merged", "closed"])
def test_the_end_of_the_pull_request_ends_the_watch(state):
    looks = Looks()
    looks(comments=[comment(1)])
    assert kinds(looks(state=state)) == [state] and not looks.watch.is_on


@pytest.mark.parametrize(
    ("error", "told_at"), [(ForgeUnavailable("down"), 3), (ForgeUnavailable("limit", 3600), 0), (ForgeError("401"), 1)]
)
def test_trouble_backs_off_and_is_told_once(error, told_at):
    watch, told, waits = Looks().watch, [], []
    for _ in range(7):
        watch, is_news = after_failure(watch, error, 0, 30)
        told.append(is_news)
        waits.append(watch.retry_at)
    assert told == [place == told_at for place in range(7)]
    assert waits == ([3600] * 7 if told_at == 0 else [30, 60, 120, 240, 480, 480, 480])


@pytest.mark.parametrize("seed", range(30))
def test_whatever_happens_no_more_than_three_start_unasked_and_no_cause_is_used_twice(seed):
    chance, looks, starts = random.Random(seed), Looks(), []
    for turn in range(60):
        shown = chance.choice(
            [
                {"checks": [check(chance.choice(["failed", "passed", "running", "cancelled"]), run=turn)]},
                {"comments": [*looks.view.comments, comment(turn, author=chance.choice(["ann", "eve"]))]},
                {"conflicts": chance.choice([True, False, None])},
            ]
        )
        if (loop := looks.view.follow_up) and not loop.ended:
            done = looks.ends(chance.choice([f"c{turn}", looks.view.pushed]), chance.choice(["done", "stopped"]))
        else:
            done = looks(**shown)
        assert all(action.loop.state == "done" for action in done if isinstance(action, Push))
        starts += [action for action in done if isinstance(action, Start)]
    causes = [cause for start in starts for cause in (*start.checks, *start.comments)]
    assert 1 <= len(starts) <= 3 and len(causes) == len(set(causes))
    assert "eve" not in {one.author for start in starts for one in start.comments}
