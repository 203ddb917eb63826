"""Reads and writes other programs' formats. docs/serving.md describes them."""
