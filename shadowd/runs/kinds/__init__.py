"""One module for each kind of Shadow."""
