"""The model and its training, as they run in one plain Python process. No Spark."""
