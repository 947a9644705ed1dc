"""Runs a model Shadow: builds its prompt, talks to its model, and verifies its report."""
