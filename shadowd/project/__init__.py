"""The project on disk. No other package runs git."""
