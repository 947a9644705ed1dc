"""The commands that need no host: replaying a recorded session, and reviewing a change."""
