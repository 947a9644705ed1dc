"""Terminal text and the HTML page."""
