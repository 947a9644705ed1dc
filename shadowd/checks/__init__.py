"""The Shadows that need no model."""
