"""Parsing tables."""
