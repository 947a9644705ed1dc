"""Carrying out runs: one module for each kind of Shadow, and what they share."""
