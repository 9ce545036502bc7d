"""Where people meet the loop: the command line, the chat and its transports, the vault."""

import core  # noqa: F401 (it installs the finder of old names)
