"""An AI agent chat for Django sites."""
