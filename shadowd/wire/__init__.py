"""Pydantic models of every message: the one source of the protocol's schemas."""
