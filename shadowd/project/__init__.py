"""Reads the user's project: its files, history and snapshots. No other package runs git."""
