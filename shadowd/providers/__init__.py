"""Connects to models through one small interface. No other package imports a provider's SDK."""
