"""The ready-made site."""
