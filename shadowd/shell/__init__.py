"""Reads a shell script without running it. Start at `reader.read_script`."""
