"""The protocol's methods, and carrying out the core's effects."""
