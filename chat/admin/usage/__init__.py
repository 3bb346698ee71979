"""The usage page: its figures, their charts and their CSV."""
