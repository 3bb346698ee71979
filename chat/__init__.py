"""Conversations: their storage, their runs and the entry points to them."""
