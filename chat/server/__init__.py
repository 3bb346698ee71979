"""Fits the chat to an ASGI server: routing, shutdown, and what daphne lacks."""
