"""The kinds of agent behind one protocol, their prompts, and the reading of their answers."""
