"""An ordinary server, written with the official SDK."""

from typing import Literal

from mcp.server.mcpserver import Image, MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from pydantic import BaseModel

server = MCPServer("shop", log_level="CRITICAL")


class Line(BaseModel):
    type: Literal["tea", "cake"]
    count: int = 1
    description: str | None = None


@server.tool()
def order(lines: list[Line], table: int | str) -> dict[str, object]:
    """Place an order."""
    return {"table": table, "lines": [line.model_dump() for line in lines]}


@server.tool()
def price(item: str) -> float:
    """What an item costs."""
    if item != "tea":
        raise ToolError(f"We sell no {item}.")
    return 2.5


@server.tool()
def menu() -> list[str]:
    return ["thé", "cake"]


@server.tool()
def photo(size: int) -> Image:
    return Image(data=b"\x89PNG" + bytes(size), format="png")


if __name__ == "__main__":
    server.run()
