"""When a schedule or a reminder is due: reading the words of a time, and finding its next occurrence."""
