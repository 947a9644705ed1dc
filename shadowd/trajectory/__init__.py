"""A session's numbered entries, and their rendering."""
