"""The AG-UI door. Only `view` may be imported without the extra."""
