"""Finds credentials in text and masks them. `text.py` is the entry point."""
