"""/pr: the only way that a loop's work leaves this machine by the bot's hand."""

from bot.chat.exchange import Exchange
from bot.chat.projects import require_right
from bot.chat.texts import receipt
from bot.chat.texts.spans import Part, code, quoted
from core.errors import UserError
from core.loop.state import Loop
from core.projects.github import GitHub


async def pull_request(exchange: Exchange, _: str) -> None:
    require_right(exchange)
    loop = await exchange.whole_loop()
    if loop.project is None:
        raise UserError("That loop is not on a project, so it has no branch to push. /project chooses one.")
    if loop.job:
        raise UserError("That loop is still at work. Send /pr when it ends, or /pause it first.")
    if loop.head in ("", loop.base):
        raise UserError("That loop has changed nothing, so there is nothing to push.")
    github, url = exchange.services.settings.github(), await exchange.services.errands.push(loop)
    repository = github.repository_at(url)
    outcome = await _open(github, repository, loop) if repository else "Open a pull request for it there."
    await exchange.reply("Pushed ", code(loop.branch), " to ", quoted(repository or url), ". ", outcome)


async def _open(github: GitHub, repository: str, loop: Loop) -> Part:
    if not github.token:
        return "Set GITHUB_TOKEN, and /pr will open a pull request too."
    try:
        pull = await github.pull_request(repository, loop.branch, loop.title, receipt.account(loop))
    except UserError as refusal:
        return ["The pull request failed. ", quoted(str(refusal))]
    opened = "Opened a draft pull request" if pull.draft else "It allows no drafts, so I opened a plain pull request"
    return [opened if pull.new else "Its pull request is already open", ": ", pull.url]
