"""Proposes command Shadows for a project by reading its files, without running anything."""
