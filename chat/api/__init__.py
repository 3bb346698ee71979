"""The entry points: REST, the WebSocket, SSE, AG-UI, Python and the terminal."""
