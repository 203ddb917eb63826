"""From tokens to a vocabulary and an encoded corpus, a block at a time. No Spark."""
