"""One reader for each transcript format: records in, protocol events out."""
