"""Reads, validates, merges and edits Shadow definitions and the config."""
