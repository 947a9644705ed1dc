"""`shadowd review`: the Shadows, once over a diff and with no agent. Start at `plan.py`."""
