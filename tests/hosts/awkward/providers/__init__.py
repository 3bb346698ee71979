"""An app of the host, named like one of ours."""
