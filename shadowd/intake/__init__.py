"""From a host's raw messages to sanitized facts."""
