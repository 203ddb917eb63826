"""What `recommend` goes by: counts of transitions, smoothed vectors, and a learnt score."""
