"""The task files that a loop starts from, and the files that show its state."""
