"""`shadowd replay` and `shadowd eval`, which run Shadows over recorded sessions."""
