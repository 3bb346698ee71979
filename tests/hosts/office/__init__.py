"""An app of a host, which shows tests what its code sees."""
