"""The vault writes over nothing of the user's."""

from tests.support.scripted import answers, finishes

MINE = "# Dashboard\n\nYears of notes\n"


async def test_a_dashboard_of_the_users_own_stays_and_the_bots_goes_to_logs(vault):
    (vault / "Logs").mkdir()
    for name in ("Dashboard.md", "Logs/Dashboard.md"):
        (vault / name).write_text(MINE)
    vault.drop("task.md", "Sum up")
    await vault.cycle()
    await vault.cycle()
    assert vault.read("Dashboard.md") == vault.read("Logs/Dashboard.md") == MINE
    assert "(../Done/task.md)" in vault.read("Logs/Dashboard-2.md") and "Dashboard-3.md" not in vault.names("Logs")


async def test_what_the_user_adds_to_the_bots_dashboard_stays(vault):
    await vault.cycle()
    vault.add("Dashboard.md", "Ring the bank\n")
    await vault.cycle()
    assert "Ring the bank" in vault.read("Dashboard.md") and "Health" in vault.read("Logs/Dashboard.md")


async def test_the_bot_knows_its_own_dashboard_whatever_it_lists(vault, agent):
    posts = answers(status="continue", summary="Ready", actions=[{"name": "post", "args": {"text": "Hello"}}])
    asks = answers(status="ask", summary="Which?")
    agent.work = lambda turn: (
        posts if "Announce" in turn.prompt else asks if "Choose" in turn.prompt else finishes(turn)
    )
    vault.action()
    for name, text in {"a `b` (c).md": "Announce", "b.md": "Choose", "c.md": "Finish", "empty.md": ""}.items():
        vault.drop(name, text)
    await vault.cycle()
    vault.configure(max_retries=-1)
    vault.drop("new.md", "Wait")
    await vault.cycle()
    (vault / "STOP").touch()
    await vault.cycle()
    await vault.cycle()
    assert "halted" in vault.read("Dashboard.md") and "Dashboard.md" not in vault.names("Logs")


async def test_a_note_that_takes_a_plans_place_stays(vault, agent):
    agent.work = answers(status="ask", summary="Which?")
    vault.drop("task.md", "Choose")
    await vault.cycle()
    (vault / "Plans/task.plan.md").write_text("My own plan")
    await vault.cycle()
    assert vault.read("Plans/task.plan.md") == "My own plan"
