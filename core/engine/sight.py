"""A page is opened in a browser, and its picture judged by a reviewer who can see it."""

from core.agents.prompt import build_look_prompt
from core.agents.protocol import Agent, Observer, Picture, Turn
from core.checks.page import camera_files, photograph
from core.engine.site import Site
from core.engine.turns import run_turn
from core.loop import events as e
from core.loop.results import ReviewResult
from core.loop.state import Loop
from core.loop.verdict import Page
from core.workspace.files import write_inside

PICTURE = "screenshot.png"


async def look(agent: Agent, site: Site, loop: Loop, page: Page, observe: Observer) -> e.Outcome:
    shot = await photograph(await site.shell(writable=True, readable=camera_files()), page)
    if shot.problems or not shot.png:
        return e.Seen(problems=shot.problems, doubt=shot.no_browser)
    if not agent.sees_pictures:
        return e.Seen(site.spooled(PICTURE, shot.png), doubt="the agent cannot see pictures")
    shell = await site.shell(writable=False, readable=agent.readable)
    write_inside(shell.scratch, PICTURE, shot.png)
    picture = shell.scratch / PICTURE
    prompt = build_look_prompt(loop, picture, answers_in_text=agent.answers_in_text)
    turn = Turn("review", prompt, loop.step_number, loop.iteration, shell, pictures=(Picture(shot.png, picture),))
    match await run_turn(agent, turn, loop, observe):
        case ReviewResult(approved=True):
            return e.Seen(site.spooled(PICTURE, shot.png))
        case ReviewResult(findings=findings):
            return e.Seen(problems="\n".join([f"The reviewer looked at {page.url} and refused it.", *findings]))
        case e.Unavailable() | e.Blocked() as obstacle:
            return obstacle
        case _:
            return e.Seen(site.spooled(PICTURE, shot.png), doubt="the reviewer gave no verdict")
