"""The Pitman-Yor topic model and its fit. Nothing here knows of Spark."""
