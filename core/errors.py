"""The error that a person can act on."""


class UserError(Exception):
    """Its text is one line that names the cause and the cure. It is shown as it is, with no traceback."""
