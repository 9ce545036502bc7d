"""The same loops on Temporal. Nothing outside this package and `bot/app.py` knows of it."""
