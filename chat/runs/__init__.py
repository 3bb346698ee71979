"""The engine, which starts, drives and stops runs."""
