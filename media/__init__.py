"""Detects, stores, reads and serves the files of a conversation."""
