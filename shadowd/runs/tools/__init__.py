"""The tools that a model Shadow can call."""
