"""Brings a run's frames to its subscribers, in this process and in others."""
