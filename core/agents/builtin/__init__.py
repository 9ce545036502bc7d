"""The agent that needs only a model: pydantic-ai, with tools that work through the sandbox."""
