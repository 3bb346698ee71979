"""Refuses an oversized request while it arrives.

daphne reads a whole body before the application sees any of it, so no middleware can do this.
"""

import json
from typing import Any

from daphne import http_protocol
from daphne.server import reactor

MAX_BODY_MB = 64
MAX_BODY_BYTES = MAX_BODY_MB * 1024 * 1024
LINGER_SECONDS = 2

_ERROR = json.dumps({"error": f"The request is over {MAX_BODY_MB} MB.", "code": "too_large"})
_REFUSAL = (
    "HTTP/1.1 413 Content Too Large\r\nConnection: close\r\nContent-Type: application/json\r\n"
    f"Content-Length: {len(_ERROR)}\r\n\r\n{_ERROR}"
).encode()


class LimitedRequest(http_protocol.WebRequest):
    refused = False

    def __init__(self, *args: Any) -> None:
        # Twisted would parse each upload on the event loop, in memory, for daphne to ignore.
        super().__init__(*args, parsePOSTFormSubmission=False)

    def gotLength(self, length: int | None) -> None:
        super().gotLength(length)
        if length and length > MAX_BODY_BYTES:
            self.requestHeaders.removeHeader(b"Expect")
            self._refuse()

    def handleContentChunk(self, data: bytes) -> None:
        if self.refused:
            return
        super().handleContentChunk(data)
        if self.content.tell() > MAX_BODY_BYTES:
            self._refuse()

    def requestReceived(self, *args: bytes) -> None:
        if not self.refused:
            super().requestReceived(*args)

    def _refuse(self) -> None:
        self.refused = True
        self.content.truncate(0)
        self.transport.write(_REFUSAL)
        # Closing on a client that is still sending would reset it before it reads the answer.
        reactor.callLater(LINGER_SECONDS, self.transport.abortConnection)


def limit_request_bodies() -> None:
    """daphne has no option for its request class."""
    http_protocol.WebRequest = LimitedRequest
