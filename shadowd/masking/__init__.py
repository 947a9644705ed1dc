"""Finding credentials in text, and masking them."""
