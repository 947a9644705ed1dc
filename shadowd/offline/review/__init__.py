"""`shadowd review`, which runs Shadows once over a diff. Start reading at `plan.py`."""
