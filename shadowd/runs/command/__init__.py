"""Runs a project's command, and works out which of its failures are new, and whose."""
