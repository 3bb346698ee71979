from django.db import models


class LoginAttempt(models.Model):
    """A recent login that has not succeeded. In the database, so that every process counts it."""

    account = models.CharField(max_length=64)
    """A keyed hash of the name that was typed, which is sometimes a password."""
    address = models.CharField(max_length=64)
    at = models.DateTimeField(auto_now_add=True, db_index=True)

    def __str__(self) -> str:
        return f"{self.address} at {self.at}"
