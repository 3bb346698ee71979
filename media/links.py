"""Downloads an image link, from public addresses only."""

import ipaddress
import socket
from importlib import import_module
from typing import Any

from django_aiui.media import limits
from django_aiui.threads import workers

_GLOBAL_UNICAST = ipaddress.ip_network("2000::/3")
_NAT64 = ipaddress.ip_network("64:ff9b::/96")
# `is_global` passes these, in some Python versions or in all. The last is Azure's host agent.
_NOT_PUBLIC = [
    ipaddress.ip_network(network)
    for network in ("192.0.0.0/24", "192.88.99.0/24", "2002::/16", "168.63.129.16/32")
]


class LinkError(Exception):
    """The link was not copied. The text names the kind of cause, and never the URL."""


def is_public(address: str) -> bool:
    ip = ipaddress.ip_address(address)
    if isinstance(ip, ipaddress.IPv6Address):
        if ip.ipv4_mapped or ip in _NAT64:
            ip = ipaddress.IPv4Address(ip.packed[-4:])
        elif ip not in _GLOBAL_UNICAST:
            return False
    return ip.is_global and not ip.is_multicast and not any(ip in net for net in _NOT_PUBLIC)


def _public_socket(address_info: Any) -> socket.socket:
    """Every connection starts here, after DNS and for each redirect, so none can skip the check."""
    family, kind, protocol, _, address = address_info
    try:
        allowed = is_public(address[0])
    except ValueError:
        allowed = False
    if not allowed:
        raise PermissionError("not a public address")
    return socket.socket(family, kind, protocol)


async def download(url: str) -> bytes:
    aiohttp = await workers(import_module, "aiohttp")
    data = bytearray()
    try:
        async with (
            aiohttp.ClientSession(
                connector=aiohttp.TCPConnector(socket_factory=_public_socket),
                timeout=aiohttp.ClientTimeout(total=limits.LINK_SECONDS),
                headers={"Accept": "image/*", "User-Agent": "django-aiui"},
                raise_for_status=True,
            ) as client,
            client.get(url, max_redirects=limits.LINK_REDIRECTS + 1) as response,
        ):
            async for chunk in response.content.iter_any():
                data += chunk
                if max(len(data), response.content_length or 0) > limits.LINK_BYTES:
                    raise LinkError("too large")
    except (aiohttp.ClientError, OSError, ValueError) as error:
        raise LinkError(type(error).__name__) from error
    return bytes(data)
