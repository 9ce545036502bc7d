"""The Model Context Protocol, for both the built-in agent and the actions."""
