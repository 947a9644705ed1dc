"""Discovery: prepares context for the agent's prompts, and searches its skills and tools."""
