"""Building a model from settings or from a checkpoint."""
