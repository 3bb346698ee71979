"""Whose a conversation is."""

from dataclasses import dataclass
from typing import Any, Self

from django.contrib.auth.models import AnonymousUser


@dataclass(frozen=True)
class Owner:
    """A user, or an anonymous visitor. `account` stands for either in one indexed column."""

    account: str
    user: Any

    @classmethod
    def of_user(cls, user: Any) -> Self:
        return cls(f"user:{user.pk}", user)

    @classmethod
    def of_visitor(cls, key: str) -> Self:
        return cls(f"visitor:{key}", AnonymousUser())

    @property
    def anonymous(self) -> bool:
        return self.user.pk is None
