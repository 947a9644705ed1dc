"""Files to validated definitions and config: parsing, dialects, layers and edits."""
