"""Carries out runs: it starts, times, cancels and counts them, for every kind of Shadow."""
