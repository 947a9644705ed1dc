"""`shadowd ui`: pages rendered on the server, which one small script keeps current."""
