"""The terminal's chats, as the rest of the bot knows them."""

TERMINAL = "terminal"


def is_terminal(chat: str) -> bool:
    return chat.startswith(TERMINAL)
