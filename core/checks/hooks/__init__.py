"""Copied into the sandbox, where they make test runners report every test and linters fix nothing.

The engine never runs them.
"""
