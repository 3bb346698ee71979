"""Logging in: by password, throttled, or by a one-time link."""
