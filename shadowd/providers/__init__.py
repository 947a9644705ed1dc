"""One small interface to models, and the only place that imports an SDK."""
