"""What a Shadow may call."""
