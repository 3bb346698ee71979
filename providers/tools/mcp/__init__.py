"""The tools of the servers in `AIUI["MCP_SERVERS"]`."""

from django_aiui.providers.tools.mcp.entries import mcp_setting_faults
from django_aiui.providers.tools.mcp.pool import (
    close_mcp_servers,
    mcp_faults,
    mcp_tool_names,
    mcp_tools,
)

__all__ = ["close_mcp_servers", "mcp_faults", "mcp_setting_faults", "mcp_tool_names", "mcp_tools"]
