"""Decides whether a tool call may run, by what it would destroy. Start at `guard.py`."""
