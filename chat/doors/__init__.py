"""Ways to reach the run engine other than REST."""
