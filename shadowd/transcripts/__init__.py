"""Reads the session files of hosts, and reads and writes shadowd's own recordings."""
