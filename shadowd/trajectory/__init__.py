"""Messages to sanitized entries: intake, summarizers, masking and rendering."""
