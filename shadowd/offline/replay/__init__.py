"""Recorded sessions through the live engine: readers, the driver and scoring."""
