"""Everything that is read from or written to files. No Spark, and no pickle."""
