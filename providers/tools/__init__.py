"""Plain functions as tools."""
