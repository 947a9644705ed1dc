"""The engine without a host: replaying a recorded session, and reviewing a change."""
