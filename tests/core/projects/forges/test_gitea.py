"""The client for Gitea, and git's login there, against the real server."""

from dataclasses import replace
from functools import partial

import pytest

from core.errors import UserError
from core.loop.task import Project
from core.projects import remote
from core.projects.forges.gitea import Gitea
from core.projects.forges.github import GitHub
from core.projects.forges.protocol import ForgeError
from core.projects.remote import GitLogin
from tests.support.gitea import COLLEAGUE, OUTSIDER, OWNER
from tests.support.harness import git
from tests.support.waiting import eventually

pytestmark = pytest.mark.slow


@pytest.fixture
def shop(gitea_shop):
    return gitea_shop


@pytest.fixture
def forge(gitea):
    return Gitea(gitea.url, gitea.tokens[OWNER])


async def test_from_a_draft_through_reviews_and_checks_to_a_pinned_merge(shop, forge):
    first = shop.commit("work", "ralph/work")
    assert await forge.open_pull_from(shop.name, "ralph/work") is None
    pull = await forge.create_pull(shop.name, "ralph/work", await forge.default_branch(shop.name), "Work", "Words")
    assert (pull.is_draft, pull.head, pull.base_branch, pull.conflicts) == (True, first, "trunk", False)
    await forge.describe_pull(shop.name, pull.number, "Better words")
    assert (await forge.open_pull_from(shop.name, "ralph/work")).body == "Better words"

    shop.comment(pull.number, "Me too", user=OUTSIDER)
    shop.review(pull.number, "Nearly", "REQUEST_CHANGES", [("work", 1, "Rename it")])
    shop.review(pull.number, "Not sent yet", "PENDING", [("work", 1, "Nor this")], user=OWNER)
    assert {(c.author, c.text, c.place, c.verdict) for c in await forge.comments(shop.name, pull.number)} == {
        (OUTSIDER, "Me too", "", ""),
        (COLLEAGUE, "Nearly", "", "changes requested"),
        (COLLEAGUE, "Rename it", "work:1", ""),
    }
    assert (await forge.issue(shop.name, pull.number)).is_pull

    assert await forge.checks(shop.name, first) == []
    shop.set_status(first, "pending")
    (running,) = await forge.checks(shop.name, first)
    shop.set_status(first, "failure", description="2 tests failed")
    (failed,) = await forge.checks(shop.name, first)
    assert (running.state, failed.state, failed.summary) == ("running", "failed", "2 tests failed")
    assert running.key != failed.key and await forge.log_of(shop.name, failed) == ""

    second = shop.commit("more", "ralph/work")
    with pytest.raises(ForgeError, match="head has moved"):
        await forge.merge(shop.name, pull, first, "merge")
    assert (await forge.pull(shop.name, pull.number)).is_draft
    await forge.merge(shop.name, pull, second, "squash")
    merged = await forge.pull(shop.name, pull.number)
    assert (merged.state, merged.title, shop.files("trunk")) == ("merged", "Work", ["README", "more", "work"])


async def test_long_lists_are_read_whole(shop, forge):
    number, commit = shop.open_issue("Tills", "They round down."), git(shop.checkout, "rev-parse", "HEAD").strip()
    forge.api.dialect = replace(forge.api.dialect, page_size=2)
    for each in range(5):
        shop.set_status(commit, "success" if each else "failure", f"job {each}")
    for text in ("One", "Two"):
        shop.comment(number, text)
    issue = await forge.issue(shop.name, number)
    assert (issue.title, issue.text, issue.author, issue.is_pull) == ("Tills", "They round down.", OUTSIDER, False)
    assert [comment.text for comment in issue.comments] == ["One", "Two"]
    assert sorted(check.state for check in await forge.checks(shop.name, commit)) == ["failed"] + ["passed"] * 4


async def test_a_job_of_gitea_actions_has_its_log(shop, forge):
    job = "  {}:\n    runs-on: linux\n    steps:\n      - run: make\n"
    commit = shop.commit(".gitea/workflows/ci.yml", text="on: push\njobs:\n" + "".join(map(job.format, "abc")))
    for result, log in (("FAILURE", ["make", "first"]), ("CANCELLED", []), ("FAILURE", ["third"])):
        await eventually(partial(shop.run_job, result, log))
    checks = await forge.checks(shop.name, commit)
    found = sorted([(check.state, await forge.log_of(shop.name, check)) for check in checks])
    assert found == [("cancelled", ""), ("failed", "make\nfirst"), ("failed", "third")]


async def test_write_access_is_known_also_to_a_token_that_is_no_administrators(shop, gitea):
    shop.call("PUT", f"/collaborators/{OUTSIDER}", {"permission": "read"})
    for asker in (OWNER, COLLEAGUE):
        forge = Gitea(gitea.url, gitea.new_token(asker, "write:repository", "read:issue"))
        answers = [await forge.may_write(shop.name, user) for user in (OWNER, COLLEAGUE, OUTSIDER, "nobody")]
        assert answers == [True, True, False, False]


async def test_each_refusal_names_its_cause_and_its_cure(shop, forge, gitea, tmp_path, monkeypatch):
    commit = shop.commit("work", "work")
    for token, cure in (("wrong", "valid token in GITEA_TOKEN"), (None, "Set GITEA_TOKEN")):
        with pytest.raises(ForgeError, match=cure):
            await Gitea(gitea.url, token).create_pull(shop.name, "work", "trunk", "Work", "")
    reader = Gitea(gitea.url, gitea.new_token(OWNER, "read:repository"))
    with pytest.raises(ForgeError, match=r"403.*GITEA_TOKEN needs write access"):
        await reader.create_pull(shop.name, "work", "trunk", "Work", "")
    pull = await forge.create_pull(shop.name, "work", "trunk", "Work", "")
    with monkeypatch.context() as patch, pytest.raises(ForgeError, match="head has moved"):
        # As if someone pushed just after the client had looked.
        patch.setattr(Gitea, "_read_pull", lambda *_: replace(pull, head=""))
        await forge.merge(shop.name, pull, git(shop.checkout, "rev-parse", "HEAD^").strip(), "merge")
    shop.call("POST", "/branch_protections", {"rule_name": "trunk", "required_approvals": 1})
    with pytest.raises(ForgeError, match=r"approvals.*trunk is protected"):
        await forge.merge(shop.name, pull, commit, "merge")
    shop.call("PATCH", f"/pulls/{pull.number}", {"state": "closed"})
    with pytest.raises(ForgeError, match=r"is closed\. Reopen it"):
        await forge.merge(shop.name, pull, commit, "merge")

    shop.call("PATCH", "", {"private": True})
    shop.call("POST", "/branch_protections", {"rule_name": "ralph/*"})
    project = Project("shop", str(tmp_path / "clone.git"), shop.url)
    with pytest.raises(UserError, match="GITEA_TOKEN"):
        await remote.clone(project, GitLogin.for_forges([Gitea(gitea.url), GitHub()]))
    await remote.clone(project, GitLogin.for_forges([forge, GitHub(token="another")]))
    git(project.path, "branch", "ralph/work", commit)
    for client, cure in ((reader, "GITEA_TOKEN.*write access"), (forge, "rules protect that branch")):
        with pytest.raises(UserError, match=cure) as refusal:
            await remote.push(project, "ralph/work", "trunk", GitLogin.for_forges([client]))
        assert client.token not in str(refusal.value)


@pytest.mark.parametrize(
    ("host", "url", "found"),
    [
        ("https://codeberg.org", "https://Codeberg.org:443/ada/shop.git/", "ada/shop"),
        ("https://codeberg.org", "https://codeberg.org:3000/ada/shop", None),
        ("https://codeberg.org", "https://codeberg.org/ada/..", None),
        ("https://example.com/git", "https://example.com/git/ada/shop.js", "ada/shop.js"),
        ("https://example.com/git", "https://example.com/ada/shop", None),
        ("https://example.com/git", "git@example.com:git/shop.git", "git/shop"),
        ("http://example.com:3000", "ssh://git@example.com:2222/ada/shop.git", "ada/shop"),
        ("http://example.com:3000", "http://example.com.example.org:3000/ada/shop", None),
    ],
)
def test_which_remotes_are_on_it(host, url, found):
    assert Gitea(host).repository_at(url) == found
