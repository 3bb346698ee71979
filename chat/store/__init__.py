"""Reads and writes conversations and runs. Everything here blocks on the database."""
