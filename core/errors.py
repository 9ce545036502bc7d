"""The error that a person can act on."""


class UserError(Exception):
    """An error that is shown to the user with no traceback. Its text is one line with the cause and the cure."""
