"""Reading the session files of hosts, and our own recordings."""
