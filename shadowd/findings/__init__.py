"""What happens to a finding, without I/O: its states, its identity and its place in a file."""
