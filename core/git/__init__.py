"""Running git safely on a working tree that an agent has written."""
