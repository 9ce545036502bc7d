"""Where the modules and names of earlier releases went. `core.compat` serves them from this table.

A name that kept its spelling and moved with its module has no row of its own.
"""

# ruff: noqa: E501 (a row is one line)

MOVED: dict[str, str] = {}

ARGUMENTS: dict[str, str] = {}
"""The arguments that were renamed throughout. A function that is reached by its old path takes either name."""
