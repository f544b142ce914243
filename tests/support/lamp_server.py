"""An MCP server on standard input and output. It writes each call to calls.txt."""

from pathlib import Path
from typing import Literal

from mcp.server import MCPServer

server = MCPServer("house")


@server.tool(name="house.switch-lamp")
def switch_lamp(room: Literal["kitchen", "porch"], on: bool) -> str:
    """Turn a lamp on or off."""
    with Path("calls.txt").open("a") as journal:
        print(room, on, file=journal)
    return f"The {room} lamp is now {'on' if on else 'off'}."


if __name__ == "__main__":
    server.run()
