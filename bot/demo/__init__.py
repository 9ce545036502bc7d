"""An offline tour of the real product, with a script in the model's place."""
