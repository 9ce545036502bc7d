"""An offline tour of the real product, with a script in the model's place."""

from bot.demo.tour import run_demo

__all__ = ["run_demo"]
