"""The terminal's chats, as the rest of the bot knows them."""

TERMINAL = "terminal"


def is_terminal(chat: str) -> bool:
    return chat.startswith(TERMINAL)


def chat_for(project_path: str | None) -> str:
    """Each repository has its own, so that a loop paused in one holds up no other."""
    return f"{TERMINAL}:{project_path}" if project_path else TERMINAL
