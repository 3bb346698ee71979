"""A message as ordered parts, and the pure fold of events that builds one."""
