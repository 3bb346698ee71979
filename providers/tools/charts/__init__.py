"""Draws the pictures of the `chart` tool with Pillow."""
