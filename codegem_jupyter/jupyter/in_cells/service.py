"""Answers the extension's `cell:` messages.

One that names a `request` gets `cell:reply`s, the last with `is_done` and a `result` or an `error`.
"""

import asyncio
from functools import partial
from typing import TYPE_CHECKING

from codegem_jupyter.agent import captions
from codegem_jupyter.agent.background import Job
from codegem_jupyter.jupyter.state import KernelState
from codegem_jupyter.messages import JSONObject
from codegem_jupyter.settings import Settings

if TYPE_CHECKING:
    from codegem_jupyter.jupyter.in_cells.review import Review


class CellService:
    """Typing alone brings it in, so it imports each feature on first use."""

    def __init__(self, state: KernelState) -> None:
        assert state.editor.link
        self._state, self._link = state, state.editor.link
        self._running: dict[asyncio.Task[object], JSONObject] = {}

    @property
    def review(self) -> "Review":
        from codegem_jupyter.jupyter.in_cells.review import Review

        return self._state.part(Review)

    def receive(self, message: JSONObject) -> None:
        """From any thread."""
        Job(self._answer(message) if "request" in message else self._heed(message)).start()

    async def _heed(self, message: JSONObject) -> None:
        if message["kind"] in ("cell:stop", "bye"):
            for task, asked in self._running.items():
                if asked["sender"] == message["sender"] and message.get("stops") in (None, asked["request"]):
                    task.cancel()
        else:
            self.review.resume(message.get("authors", ()))

    async def _answer(self, message: JSONObject) -> None:
        task = asyncio.current_task()
        assert task
        self._running[task] = message
        ending: JSONObject = {}
        try:
            ending["result"] = await self._fulfil(message)
        except Exception as error:  # noqa: BLE001 (no cell would show it)
            ending["error"] = captions.failure(error)
        finally:
            del self._running[task]
            self._reply(message, is_done=True, **ending)

    async def _fulfil(self, message: JSONObject) -> str | bool | None:
        state, document = self._state, self._link.document_of(message)
        match message:
            case {"kind": "cell:accept", "cells": ids}:
                await self.review.accept(ids)
            case {"kind": "cell:reject", "cells": ids}:
                await self.review.reject(document, ids)
            case {"kind": "cell:rewrite", "cell": cell, "prompt": prompt, "lines": lines}:
                from codegem_jupyter.jupyter.in_cells.rewrite import Rewriter

                state.follow_notebook()
                await state.part(Rewriter).rewrite(
                    document, cell, prompt, lines, partial(self._reply, message)
                )
                return True
            case {"kind": "cell:suggest", "cell": cell, "before": before, "after": after}:
                if Settings.load(state.config).completion_model:
                    from codegem_jupyter.jupyter.in_cells.suggestions import Suggester

                    return await state.part(Suggester).suggest(document, cell, before, after)
        return None

    def _reply(self, message: JSONObject, **fields: object) -> None:
        self._link.publish("cell:reply", message["sender"], request=message["request"], **fields)
