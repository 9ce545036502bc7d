"""Who hears what a loop has to say."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

from bot.chat.texts.narrator import narrate
from bot.chat.texts.spans import bold, message
from bot.terminal.chats import is_terminal
from core.loop import notices
from core.loop.acting import LAPSED
from core.loop.state import Loop
from core.messages import Message
from core.secrets import Secrets

VAULT_CHAT = "vault"


def is_vault(chat: str) -> bool:
    return chat.startswith(VAULT_CHAT)


@dataclass(frozen=True)
class Post:
    owner: Callable[[], str]
    """The owner's private chat, if there is one."""
    secrets: Secrets

    def __call__(self, loop: Loop, notice: notices.Notice) -> Iterator[tuple[str, Message]]:
        said = self.secrets.masked(loop.chat, narrate(loop, notice))
        if loop.lane and said.role == "pause":
            said = self._headed(loop, said)
        if is_vault(loop.chat) or (said.role in ("pause", "ending") if loop.lane else _is_news(notice)):
            yield loop.chat, said
        if (owner := self.owner()) and owner != loop.chat and said.role == "pause" and concerns(owner, loop):
            yield owner, said if loop.lane else self._headed(loop, said)

    def _headed(self, loop: Loop, said: Message) -> Message:
        """The chat has seen no card of this loop."""
        heading = message(bold(self.secrets.masked(loop.chat, loop.title)), "\n")
        return replace(said, spans=(*heading.spans, *said.spans))


def concerns(owner: str, loop: Loop) -> bool:
    """Whether the pause of another chat's loop is the owner's to answer."""
    if not loop.pause or loop.pause.reason == "cycle" or is_terminal(loop.chat):
        return False
    return is_vault(loop.chat) or (loop.pause.reason in ("action", "doubt") and loop.user != owner)


def _is_news(notice: notices.Notice) -> bool:
    """Actions show in the last message and in /log. Only one that lapsed is news."""
    return not isinstance(notice, notices.Acted) or notice.outcome == LAPSED
