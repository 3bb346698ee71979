"""Reading and changing stored conversations."""
