"""`shadowd acp`: a proxy between an editor and an Agent Client Protocol agent."""
