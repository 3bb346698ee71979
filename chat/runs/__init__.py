"""The run engine that every door calls to start, stop and follow a reply."""
