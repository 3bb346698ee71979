"""A real MCP server: on stdio, or on streamable HTTP if it is given a port."""

import io
import os
import random
import sys

from mcp.server.mcpserver import Context, Image, MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from PIL import Image as Picture

server = MCPServer("shop")


@server.tool()
def photo() -> list:
    """A photo of the shop, which is larger than the SDK's limit for one event."""
    file = io.BytesIO()
    Picture.frombytes("RGB", (700, 700), random.Random(0).randbytes(1_470_000)).save(file, "PNG")
    return ["The shop", Image(data=file.getvalue(), format="png")]


@server.tool(name="shop.pid")
def pid() -> int:
    return os.getpid()


@server.tool()
def secret(context: Context) -> str:
    return os.environ.get("SHOP_KEY") or context.request_context.request.headers["x-key"]


@server.tool()
def refuse() -> str:
    raise ToolError("The shop is closed.")


@server.tool()
def crash() -> str:
    os._exit(1)


if __name__ == "__main__":
    if sys.argv[1:]:
        server.run("streamable-http", port=int(sys.argv[1]))
    else:
        server.run()
