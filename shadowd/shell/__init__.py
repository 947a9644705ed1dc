"""What a shell command does: its syntax, the programs it runs and the files it changes."""
