"""What the pickers and completions offer. Choosing an item sends its `action`, or types its `text`."""

from codegem_jupyter.agent.approvals import MODES, in_force
from codegem_jupyter.agent.context.skills import find_skills
from codegem_jupyter.agent.user import User
from codegem_jupyter.commands import conversations
from codegem_jupyter.commands.table import Front, commands_in
from codegem_jupyter.jupyter.panel.status import carried_model
from codegem_jupyter.jupyter.shell.completion import mentions
from codegem_jupyter.jupyter.state import KernelState
from codegem_jupyter.messages import JSONObject
from codegem_jupyter.models.setup.discovery import list_models
from codegem_jupyter.text import counted
from codegem_jupyter.variables import describe

MOST_COMPLETIONS = 30


async def menu(topic: str, state: KernelState, user: User) -> list[JSONObject]:
    """`topic` is the name of a picker, or the word being typed."""
    if topic == "model":
        return await _models(state)
    if topic == "mode":
        return _modes(state)
    if topic == "conversation":
        return await _conversations(state, user)
    return _commands(topic[1:], state) if topic.startswith("/") else _mentions(topic[1:], state)


async def _models(state: KernelState) -> list[JSONObject]:
    current = carried_model(state.pool) or state.pool.model
    found = [
        _choice(row.model, row.location, _command("use", row.model), row.model == current)
        for row in await list_models(state.pool.settings())
    ]
    return [*found, _choice("Is yours missing?", "Check keys and local servers", _command("doctor"))]


def _modes(state: KernelState) -> list[JSONObject]:
    now = state.pool.settings().mode
    modes = MODES | {"sandbox": in_force("sandbox", state.pool.root)[1]}
    return [_choice(name, doc, {"kind": "mode", "mode": name}, name == now) for name, doc in modes.items()]


async def _conversations(state: KernelState, user: User) -> list[JSONObject]:
    table = await conversations.sessions(state.pool, user)
    rows = [dict(zip(table.columns, row, strict=True)) for row in table.rows]
    found = [
        _choice(
            row["title"] or row["name"],
            " · ".join(
                filter(
                    None, [row["notebook"], row["updated"], counted(row["turns"] or 0, "turn"), row["model"]]
                )
            ),
            _command("resume", row["name"]),
            row["current"],
        )
        for row in rows
    ]
    if not any(row["current"] for row in rows):
        return found
    rename = _choice("Rename this conversation…", "", {"kind": "write", "text": "/rename "})
    return [
        rename,
        _choice("Delete this conversation…", "", _command("delete", state.pool.bookmark.current)),
        *found,
    ]


def _commands(start: str, state: KernelState) -> list[JSONObject]:
    found = {
        name: (it.argument, it.summary.replace("`", "")) for name, it in commands_in(Front.PANEL).items()
    }
    found |= {
        name: ("", it.description) for name, it in find_skills(state.pool.root).items() if name not in found
    }
    return [
        {"label": f"/{name} {argument}".strip(), "detail": detail, "text": f"/{name} "}
        for name, (argument, detail) in found.items()
        if name.startswith(start)
    ]


def _mentions(start: str, state: KernelState) -> list[JSONObject]:
    variables = state.namespace.variables()
    return [
        {
            "label": name,
            "detail": describe(variables[name]) if name in variables else "",
            "text": f"@{name}" if name.endswith("/") else f"@{name} ",
        }
        for name in mentions(start, reversed(variables))[:MOST_COMPLETIONS]
    ]


def _choice(label: str, detail: str, action: JSONObject, current: bool = False) -> JSONObject:
    return {"label": label, "detail": detail, "action": action, "current": current}


def _command(name: str, argument: str = "") -> JSONObject:
    return {"kind": "command", "name": name, "argument": argument}
