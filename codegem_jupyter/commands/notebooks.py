"""Proving that a notebook runs, and handing it to someone without CodeGem."""

import json
import re
from dataclasses import replace
from pathlib import Path

from codegem_jupyter import files
from codegem_jupyter.agent.pool import AgentPool
from codegem_jupyter.agent.review.evidence import as_cells
from codegem_jupyter.agent.turn import Turn
from codegem_jupyter.agent.user import User
from codegem_jupyter.errors import CodeGemError
from codegem_jupyter.events import Progress
from codegem_jupyter.messages import JSONObject
from codegem_jupyter.notebook.file import NotebookFile, is_notebook
from codegem_jupyter.notebook.markdown import without_remote_resources
from codegem_jupyter.notebook.prompts import own_code
from codegem_jupyter.sessions.bookmark import Bookmark
from codegem_jupyter.text import code_block
from codegem_jupyter.tools.run.tool import Run

MARK = "Exported from CodeGem"


async def check(pool: AgentPool, user: User, notebook: str = "") -> str:
    """The user's own notebook runs as they would run it, unconfined."""
    context = pool.current.context_for(user)
    context = replace(context, settings=pool.settings(mode="auto"))
    user.show(Progress("Running the notebook in a new kernel"))
    outcome = await Run(context).run(clean=True, path=str(_chosen(pool, notebook)))
    if outcome.failed:
        raise CodeGemError(outcome.text)
    return outcome.text


async def export(
    pool: AgentPool, user: User, file: str, *, notebook: str = "", session: str | None = None
) -> str:
    target = Path(file).expanduser().resolve()
    if target.suffix.lower() not in (".ipynb", ".md"):
        raise CodeGemError(
            "Export to a file that ends in .ipynb for the notebook, or .md for the conversation."
        )
    if (old := files.read_bytes(target)) and MARK.encode() not in old:
        raise CodeGemError(f"{target} exists, and is no export. Choose another name.")
    if is_notebook(target):
        if (source := _chosen(pool, notebook)) == target:
            raise CodeGemError("That is the notebook itself. Choose another name.")
        text = json.dumps(await _without_codegem(pool, source), indent=1, ensure_ascii=False)
    elif turns := pool.latest(session).turns:
        text = "\n\n".join([f"<!-- {MARK} -->", *(_exchange(turn, with_code=True) for turn in turns)])
    else:
        raise CodeGemError("There is nothing to export: the conversation is empty.")
    with files.reporting("write", target):
        files.replace_file(target, f"{text}\n".encode(errors="replace"))
    return f"Exported to {target}."


def _chosen(pool: AgentPool, notebook: str) -> Path:
    if notebook:
        return Path(notebook).expanduser().resolve()
    if not (editor := pool.host.editor) or not editor.running:
        raise CodeGemError("Name the notebook.")
    return editor.running


async def _without_codegem(pool: AgentPool, path: Path) -> JSONObject:
    import nbformat

    NotebookFile(data := files.read_existing(path), path)  # names the cause if it is damaged
    content: JSONObject = nbformat.reads(data.decode("utf-8-sig"), as_version=4)
    copies = await pool.host.editor.open_notebooks() if pool.host.editor else []
    if copy := next((each for each in copies if each.path == path), None):  # it may be unsaved
        extras = await copy.extras([cell.id for cell in await copy.cells()])
        content["cells"] = [
            {"id": cell.id, "cell_type": cell.kind, "source": cell.source} | extras[cell.id]
            for cell in await copy.cells()
        ]
        content["nbformat_minor"] = max(content["nbformat_minor"], 5)
    homes = Bookmark.of_notebook(pool.root, path).prompts
    cells = []
    for cell in content["cells"]:
        code, name = own_code(cell["source"]), cell.get("id", "")
        if cell["cell_type"] != "code" or code == cell["source"].strip("\n"):
            cells.append(cell)
        elif code.strip():
            cells.append(cell | {"source": code})
        elif prompt := re.match(r"\s*(?:%%codegem.*\n|%codegem run )((?s:.*))", cell["source"]):
            turns = pool.agent(homes[name]).all_turns if homes.get(name) else []
            turn = next((turn for turn in reversed(turns) if turn.record.cell == name), None)
            text = _exchange(turn, with_code=not turn.record.changed) if turn else _quoted(prompt[1])
            cells.append(
                {"cell_type": "markdown", "metadata": {}, "source": text} | ({"id": name} if name else {})
            )
    return content | {"cells": cells, "metadata": content["metadata"] | {"codegem": MARK}}


def _exchange(turn: Turn, *, with_code: bool) -> str:
    blocks = [code_block(code.strip("\n")) for code in as_cells(turn.record)] * with_code
    writer = "a scripted replay" if turn.scripted else turn.model
    return "\n\n".join(
        [
            _quoted(turn.prompt),
            without_remote_resources("\n\n".join([*blocks, turn.text])),
            f"*Answered by {writer}.*",
        ]
    )


def _quoted(prompt: str) -> str:
    return "\n".join(f"> {line}" for line in prompt.strip().splitlines())
