"""Conversations: their storage, their runs and the doors that lead to them."""
