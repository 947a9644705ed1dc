"""The opencode plugin."""
