"""Runs a project's command, and works out which failures are new and who caused them."""
