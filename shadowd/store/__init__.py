"""The SQLite store and the log files."""
