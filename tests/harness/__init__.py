"""Real servers, clients and browsers for tests."""
