"""Channel bots."""
