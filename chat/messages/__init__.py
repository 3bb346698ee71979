"""A message as ordered parts, the fold of events that builds one, and its JSON. No Django."""
