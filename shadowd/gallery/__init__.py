"""Ready-made Shadows, as Markdown."""
