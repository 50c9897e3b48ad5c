"""A server of the 2025 protocol without the SDK. It starts at once, and misbehaves on request."""

import json
import os
import sys
import time
from pathlib import Path

TOOLS = ["wait", "reply", "pid", "hang", "getenv", "echo", "die"]
PAGE = 3
FLAGS = sys.argv[1:] if __name__ == "__main__" else []


def text(value):
    return {"content": [{"type": "text", "text": str(value)}]}


def list_tools(cursor):
    names = [flag.removeprefix("tool=") for flag in FLAGS if flag.startswith("tool=")] or TOOLS
    start = 0 if "endless" in FLAGS else int(cursor or 0)
    page = {
        "tools": [{"name": name, "inputSchema": {"type": "object"}} for name in names[start : start + PAGE]]
    }
    return page | ({"nextCursor": str(start + PAGE)} if start + PAGE < len(names) else {})


def call(name, arguments):
    if name in ("hang", "wait", "die"):
        Path("called").touch()
    if name == "hang":
        time.sleep(600)
    if name == "die":
        sys.exit(f"Out of tea. The token was {os.environ.get('SHOP_TOKEN')}")
    if name == "wait":
        return None
    if name == "reply":
        return arguments["result"]
    if name == "getenv":
        return text(os.environ.get(arguments["name"]))
    return text(os.getpid() if name == "pid" else json.dumps([name, arguments]))


def answer(message):
    method, params = message["method"], message.get("params") or {}
    if method == "initialize":
        info = {"name": "plain", "version": "1"}
        result = {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": info}
    elif method == "tools/list":
        result = list_tools(params.get("cursor"))
    elif method == "tools/call":
        result = call(params["name"], params.get("arguments"))
    elif "id" in message:
        return {"jsonrpc": "2.0", "id": message["id"], "error": {"code": -32601, "message": "No such method"}}
    else:
        if method == "notifications/cancelled":
            Path("cancelled").touch()
        return None
    return result and {"jsonrpc": "2.0", "id": message["id"], "result": result}


if __name__ == "__main__":
    Path("pid").write_text(str(os.getpid()))
    if "noisy" in FLAGS:
        print("Welcome! This is not JSON.", flush=True)
        print("chatter\n" * 50_000, file=sys.stderr, flush=True)
    for line in sys.stdin:
        if "mute" not in FLAGS and (reply := answer(json.loads(line))):
            print(json.dumps(reply), flush=True)
