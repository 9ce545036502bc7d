"""Actions: what an agent may ask the engine to do outside the sandbox, such as sending mail."""
