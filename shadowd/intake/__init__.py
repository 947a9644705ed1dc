"""Turns a host's raw messages into masked, bounded facts about the session."""
