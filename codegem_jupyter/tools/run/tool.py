"""The `run` tool: cells in the user's own kernel, or a whole notebook in a throwaway one."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace

from codegem_jupyter import files
from codegem_jupyter.errors import ToolError, unknown
from codegem_jupyter.messages import Image, JSONObject, ToolSpec
from codegem_jupyter.notebook.cells import Cell
from codegem_jupyter.notebook.outputs import output_text
from codegem_jupyter.notebook.prompts import own_code
from codegem_jupyter.processes.sandbox.selfcheck import availability
from codegem_jupyter.text import clipped
from codegem_jupyter.tools.base import Access, Outcome, Risk, object_schema
from codegem_jupyter.tools.code_tool import CodeTool
from codegem_jupyter.tools.run.clean import run_clean, said
from codegem_jupyter.workspace.context import TurnContext
from codegem_jupyter.workspace.documents import NotebookDocument, open_document

LONGEST_OUTPUT = 2_000  # of one cell


class Run(CodeTool):
    spec = ToolSpec(
        "run",
        "Run cells in the user's own kernel, where results stay.",
        object_schema(
            code=("string", "A new cell to add and run"),
            cell=("string", "Ids of cells to run"),
            clean=("boolean", "Run the whole notebook in a throwaway kernel"),
            path=("string", "For clean: another notebook"),
        ),
    )
    example: Mapping[str, object] = {"code": "df = df.dropna()"}
    aliases: Mapping[str, str] = {"source": "code", "cells": "cell", "cell_id": "cell", "id": "cell"}
    subject, language = "code", "python"

    def __init__(self, context: TurnContext) -> None:
        super().__init__(context)
        self._approved: list[Cell] = []

    async def look_up(self, arguments: JSONObject) -> None:
        """Ids mean nothing to the user, who must see the code."""
        cells = {cell.id: cell for cell in await self.context.live_cells(self.context.notebook) or ()}
        ids = re.findall(r"[\w-]+", arguments.get("cell", "")) if not arguments.get("clean") else []
        if missing := [name for name in ids if name not in cells]:
            raise ToolError(unknown("cell", missing[0], cells))
        self._approved = [cells[name] for name in ids]

    def access(self, arguments: JSONObject) -> Access:
        code = arguments.get("code", "")
        if arguments.get("clean"):
            path = self.context.resolve(arguments["path"]) if arguments.get("path") else self.context.notebook
            access = super().access({"code": code})
            risk = (
                access.risk
                if path and (path == self.context.notebook or self.context.may_read(path))
                else Risk.OTHER
            )
            return replace(access, risk=risk, detail=f"Run all of {path} in a throwaway kernel")
        sources = filter(None, [*(cell.source for cell in self._approved), code])
        return Access(Risk.OTHER, "\n\n".join(["# In your kernel, where this cannot be undone:", *sources]))

    def is_confined(self, code: str) -> bool:
        """A kernel needs sockets, which only a sandbox with namespaces has."""
        back_end = availability(self.context.root).back_end if super().is_confined(code) else None
        return bool(back_end and not back_end.limits)

    async def run(self, code: str = "", cell: str = "", clean: bool = False, path: str = "") -> Outcome:
        context = self.context
        target = context.resolve(path) if clean and path else context.notebook
        if target is None or not isinstance(
            document := await open_document(context, target), NotebookDocument
        ):
            raise ToolError("Name a notebook (.ipynb) as `path`.")
        if not document.exists:
            raise files.missing(target)
        if clean:
            return await run_clean(self, document, code)
        if not context.kernel:
            raise ToolError("There is no kernel here. Use `python`.")
        cells = self._approved if cell else []
        if code.strip():
            await document.append(context.secrets.unmask(code, document.text))
            known = {each.id for each in document.cells}
            cells = [
                *cells,
                *(each for each in await context.live_cells(target) or () if each.id not in known),
            ]
        if not (
            cells := [
                each
                for each in cells
                if each.kind == "code" and own_code(each.source) == each.source.strip("\n")
            ]
        ):
            raise ToolError(
                "There is no code to run. Give `code`, `cell` or `clean`; a prompt cell never runs."
            )
        return await self._run_here(cells)

    async def _run_here(self, cells: Sequence[Cell]) -> Outcome:
        context, texts, outputs = self.context, [], list[JSONObject]()
        assert context.kernel
        context.bindings.clear()  # the kernel's own values are the newest from here on
        context.undo.note_unrecorded("What its cells did in the kernel remains until they are run again.")
        for cell in cells:
            ran = await context.kernel(cell)
            outputs += ran.outputs
            texts += [f"Cell [{cell.id}] ran:", said(ran.outputs, LONGEST_OUTPUT, context)]
            if failed := any("ename" in output for output in ran.outputs):
                texts += ["[The cells after it did not run.]"] * (cell is not cells[-1])
                break
        if context.editor and not context.editor.only_offers:
            return Outcome("\n".join(texts), failed)
        # They have no cell of their own to appear in.
        pictures = [
            Image("image/png", it["data"]["image/png"]) for it in outputs if "image/png" in it.get("data", ())
        ]
        shown = [
            context.secrets.mask(output_text(it)) for it in outputs if "image/png" not in it.get("data", ())
        ]
        displays = tuple({"text": clipped(text, context.output_limit)} for text in shown)
        return Outcome("\n".join(texts), failed, tuple(pictures), displays=displays)
