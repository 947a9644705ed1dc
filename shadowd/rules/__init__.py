"""The rules that a person keeps for a repository, and the patterns that enforce them."""
