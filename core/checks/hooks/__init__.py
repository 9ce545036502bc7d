"""Copied into the sandbox, where they make test runners report every test. The engine never runs them."""
