"""The Pi extension."""
