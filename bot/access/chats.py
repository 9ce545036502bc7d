"""The kinds of chat, told apart by their keys."""

TERMINAL = "terminal"
VAULT_CHAT = "vault"


def is_terminal(chat: str) -> bool:
    return chat.startswith(TERMINAL)


def chat_for(project_path: str | None) -> str:
    """The terminal's chat for a repository. Each has its own, so that a loop paused in one holds up no other."""
    return f"{TERMINAL}:{project_path}" if project_path else TERMINAL


def is_vault(chat: str) -> bool:
    return chat.startswith(VAULT_CHAT)
