"""Fits the chat to an ASGI server: shutdown, and what daphne lacks."""
