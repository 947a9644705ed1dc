"""Preparing a task and searching capabilities."""
