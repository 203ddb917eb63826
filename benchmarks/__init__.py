"""Measurements of speed and quality. docs/benchmarks.md gives the commands and the method."""
