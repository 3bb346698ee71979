"""The AG-UI endpoint. Only `view` may be imported without the extra."""
