"""The four file tools on a fresh project, and an editor that holds notebooks in memory."""

import json
import resource
import signal
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from types import SimpleNamespace

import pytest


class FileTools:
    def __init__(self, root):
        from codegem_jupyter.settings import Settings
        from codegem_jupyter.tools.edit import Edit
        from codegem_jupyter.tools.read import Read
        from codegem_jupyter.tools.search.tool import Search
        from codegem_jupyter.tools.write import Write
        from codegem_jupyter.workspace.context import TurnContext

        self.context = TurnContext(root, root, Settings())
        self.by_name = {kind.spec.name: kind(self.context) for kind in (Read, Write, Edit, Search)}
        self.read, self.write, self.edit, self.search = (tool.run for tool in self.by_name.values())
        self.begin_turn()

    def begin_turn(self, turn_id="turn", *, cwd=None, output_limit=16_000, **settings):
        settings, cwd = self.context.settings.updated(settings), cwd or self.context.root
        self.use(id=turn_id, cwd=cwd, settings=settings, output_limit=output_limit)

    def use(self, **changes):
        self.context = replace(self.context, **changes)
        for tool in self.by_name.values():
            tool.begin_turn(self.context)

    def undo(self, turn_id="turn"):
        return replace(self.context, id=turn_id).undo.undo()

    def diff(self, turn_id="turn"):
        return replace(self.context, id=turn_id).undo.diff(self.context.secrets)


@pytest.fixture
def file_tools(project):
    return FileTools(project)


@contextmanager
def room_for(size):
    """The system itself cuts any write short at `size` bytes."""
    handler, limits = signal.signal(signal.SIGXFSZ, signal.SIG_IGN), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)


class MemoryEditor:
    """Holds one notebook, and is as strict about changes as a real editor."""

    only_offers = False

    def __init__(self, path, cells, prompt_cell=None):
        self.path = self.running = path
        self.prompt_cell, self.held = prompt_cell, cells

    @property
    def sources(self):
        return [cell.source for cell in self.held]

    def type_into(self, cell_id, source):
        self.held = [replace(cell, source=source) if cell.id == cell_id else cell for cell in self.held]

    async def cells(self, path):
        return list(self.held) if path == self.path and self.held is not None else None

    async def open_notebooks(self):
        cells, apply = partial(self.cells, self.path), partial(self.apply, self.path)
        copy = SimpleNamespace(path=self.path, cells=cells, extras=self.extras, apply=apply)
        return [] if self.held is None else [copy]

    async def open_texts(self, path, *, only_unsaved):
        return []

    async def extras(self, ids):
        return {
            cell.id: {"outputs": list(cell.outputs), "execution_count": cell.execution_count}
            for cell in self.held
            if cell.id in ids and cell.kind == "code"
        }

    async def apply(self, path, changes):
        from codegem_jupyter.notebook.cells import Cell

        cells, removed = list(self.held), {}
        for change in changes:
            ids = [cell.id for cell in cells]
            if change.old is None:
                assert change.id not in ids
                position = ids.index(change.after) + 1 if change.after else 0
            else:
                position = ids.index(change.id)
                removed[change.id] = cells.pop(position)
                assert removed[change.id].source == change.old
            if change.new is not None:
                extras, same = change.new_extras or {}, removed.get(change.id)
                outputs, count = tuple(extras.get("outputs", ())), extras.get("execution_count")
                is_moved = same and (same.kind, same.source) == (change.kind, change.new)
                cell = same if is_moved else Cell(change.id, change.kind, change.new, outputs, count)
                cells.insert(position, cell)
        self.held = cells


def code_cell(cell_id, source, *outputs, count=None):
    return {
        "cell_type": "code",
        "execution_count": count,
        "id": cell_id,
        "metadata": {},
        "outputs": list(outputs),
        "source": source.splitlines(keepends=True),
    }


def markdown_cell(cell_id, source):
    return {
        "cell_type": "markdown",
        "id": cell_id,
        "metadata": {},
        "source": source.splitlines(keepends=True),
    }


def printed(text):
    return {"name": "stdout", "output_type": "stream", "text": text.splitlines(keepends=True)}


def save_notebook(path, *cells, minor=5, **layout):
    if minor < 5:
        cells = [{key: value for key, value in cell.items() if key != "id"} for cell in cells]
    notebook = {"cells": cells, "metadata": {}, "nbformat": 4, "nbformat_minor": minor}
    path.write_text(json.dumps(notebook, **{"indent": 1, "ensure_ascii": False} | layout) + "\n")
    return path


def saved_sources(path):
    return ["".join(cell["source"]) for cell in json.loads(path.read_bytes())["cells"]]
