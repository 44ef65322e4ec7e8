"""Composing a config from conf/, and building objects from it."""
