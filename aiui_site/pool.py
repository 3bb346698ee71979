"""Django's connection pool on PostgreSQL, set up to recover soon after a database restart."""

from typing import Any

DEFAULT_SIZE = 20


def pool_options(size: int) -> dict[str, Any]:
    return {
        "min_size": 1,
        "max_size": size,
        "timeout": 10,
        # By default the pauses between attempts to reconnect double, up to minutes. This starts
        # them again every second.
        "reconnect_timeout": 1,
        "reconnect_failed": lambda pool: pool.check(),
    }


def replace_dead_connection(connection: Any, **kwargs: Any) -> None:
    """Receives `connection_created`, which is sent each time that the pool lends a connection.

    `CONN_HEALTH_CHECKS` would find dead connections one by one, with a doubling pause after each.
    """
    if getattr(connection, "pool", None) and not connection.is_usable():
        connection.close()
        connection.pool.check()
        connection.ensure_connection()
