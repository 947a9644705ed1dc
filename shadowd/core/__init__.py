"""The session: scheduling, budgets and delivery, with no I/O and no clock."""
