"""What lasts: the database, and the files that a task comes in or is shown in."""

import core  # noqa: F401 (it installs the finder of old names)
