"""Command Shadows to propose for a project, worked out from its files without running any."""
