"""Turns messages into HTML."""
