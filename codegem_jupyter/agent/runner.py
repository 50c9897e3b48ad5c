"""One turn from start to end: open it, run the loop, and log each event before the next happens."""

import asyncio
from contextlib import AbstractAsyncContextManager, nullcontext, suppress
from functools import cached_property, partial
from typing import TYPE_CHECKING

from codegem_jupyter.agent import captions
from codegem_jupyter.agent.approvals import approve
from codegem_jupyter.agent.context.compaction import History
from codegem_jupyter.agent.context.kernel_context import KernelContext
from codegem_jupyter.agent.loop import run_turn
from codegem_jupyter.agent.opening import Opening, newer_instructions
from codegem_jupyter.agent.prompt import Prompt
from codegem_jupyter.agent.review.checker import Checker
from codegem_jupyter.agent.review.reviewer import Reviewer
from codegem_jupyter.agent.user import User
from codegem_jupyter.errors import CodeGemError
from codegem_jupyter.events import (
    CallStarted,
    Emit,
    Event,
    Notice,
    Replied,
    Retrying,
    TextDelta,
    ThinkingDelta,
)
from codegem_jupyter.models.base import Model
from codegem_jupyter.notebook.inserted_cells import InsertionTracker
from codegem_jupyter.sessions.conversation import Conversation
from codegem_jupyter.sessions.turn_record import Compaction, Status, TurnRecord
from codegem_jupyter.text import digest
from codegem_jupyter.tools.base import Risk
from codegem_jupyter.tools.toolbox import Invocation, Toolbox, traits
from codegem_jupyter.workspace.context import TurnContext
from codegem_jupyter.workspace.undo.turn import Undo

if TYPE_CHECKING:
    from codegem_jupyter.workspace.baseline import Baseline

STOPPED = "[The user stopped the request above, so it is cancelled. Do only what follows.]"


class TurnRunner:
    def __init__(
        self,
        conversation: Conversation,
        model: Model,
        tools: Toolbox,
        context: TurnContext,
        trusted: set[str],
    ) -> None:
        self._conversation, self._model, self._tools = conversation, model, tools
        self._context, self._trusted, self._small = context, trusted, model.capabilities.small

    async def begin(self, prompt: Prompt) -> TurnRecord:
        """Log the prompt, on a new branch if its cell has run before."""
        conversation = self._conversation
        parent, dropped = conversation.branching_point(
            self._context.secrets.mask(prompt.text), prompt.cell, anew=prompt.anew
        )
        if dropped:
            self._context.reads.clear()
            gone = {turn.id for turn in dropped}
            self._context.bindings[:] = [each for each in self._context.bindings if each.turn not in gone]
        is_after_stop = bool(parent and parent.status == "stopped")
        opening = self._opening = Opening(self._context, parent, small=self._small)
        await opening.build(prompt, conversation.system, self._news(dropped) + [STOPPED] * is_after_stop)
        if opening.attached.needs_vision and not self._model.capabilities.vision:
            raise CodeGemError(
                f"{self._model.name} cannot see images. Remove them, or use a model with vision."
            )
        return conversation.add_turn(self._context.id, parent, opening.request, prompt.cell, opening.told)

    async def run(self, turn: TurnRecord, user: User, show: Emit) -> None:
        context, conversation, tools = self._context, self._conversation, self._tools

        half_reply: list[TextDelta | ThinkingDelta] = []

        def emit(event: Event) -> None:
            is_read = isinstance(event, CallStarted) and traits(event.call.name).effect == "reads"
            if isinstance(event, TextDelta | ThinkingDelta):
                half_reply.append(event)
            elif isinstance(event, Replied | Retrying):
                half_reply.clear()
            conversation.add_event(turn, event, is_harmless=is_read)
            show(event)

        approver = partial(approve, user=user, trusted=self._trusted)
        checker = Checker(self._opening.goal, tools, approver, context, emit, small=self._small)

        def end(status: Status, error: str = "") -> None:
            inserted = context.editor.inserted if isinstance(context.editor, InsertionTracker) else {}
            changed = bool(context.undo.changed() or context.undo.unrecorded())
            conversation.end_turn(
                turn, status, changed=changed, inserted=inserted, check=checker.summary(), error=error
            )

        try:
            async with context.at_end:
                for name in self._opening.attached.unknown[:3]:
                    emit(Notice(f"@{name} is no variable or file, so nothing was attached for it."))
                tools.begin_turn(context, self._recording)
                await checker.look_first()
                if text := await self._opening.handover(checker.verdict):
                    conversation.add(turn, "context", text=text)
                review = Reviewer(checker, turn, conversation, self._model)
                ask_model = partial(self.history(turn).ask, review.guided, emit)
                await run_turn(ask_model, tools, approver, review, emit, context.settings.max_steps)
                await checker.run_in_kernel(turn)
        except BaseException as error:
            with suppress(CodeGemError):  # the first failure is the one to report
                conversation.add_half_reply(turn, half_reply)
                if isinstance(error, asyncio.CancelledError):
                    end("stopped")
                else:
                    end("failed", context.secrets.mask(captions.failure(error)))
            raise
        end("done")

    def history(self, turn: TurnRecord) -> History:
        def pinned() -> str:
            files = self._changed_files(turn.lineage())
            facts = [
                newer_instructions(self._context, digest(self._conversation.system)),
                files and f"Files changed so far: {files}",
                KernelContext(self._context, {"cells": turn.told.get("cells", ())}).text,
            ]
            return "\n\n".join(filter(None, facts))

        def save(compaction: Compaction) -> None:
            self._conversation.add(turn, "compaction", compaction=compaction)
            self._context.reads.clear()

        specs = self._tools.specs
        return History(self._model, self._conversation.system, specs, turn, pinned=pinned, save=save)

    def _news(self, dropped: list[TurnRecord]) -> list[str]:
        """What has happened unknown to the model, with what the `dropped` turns were told or have changed."""
        news = [
            *(text for turn in dropped for text in turn.told["news"] if text != STOPPED),
            *self._conversation.news,
        ]
        if files := self._changed_files(dropped):
            news.append(f"Turns no longer shown changed these files, and the changes remain: {files}")
        return list(dict.fromkeys(news))

    def _changed_files(self, turns: list[TurnRecord]) -> str:
        undos = (Undo(self._context.root, turn.id) for turn in turns)
        paths = (path for undo in undos if not undo.is_undone() for path in undo.changed())
        return captions.file_list(dict.fromkeys(paths), self._context.root)

    def _recording(self, invocation: Invocation) -> AbstractAsyncContextManager[None]:
        """The file tools and the sandbox record their own changes, and a read makes none."""
        tool = invocation.tool
        is_unconfined = tool.effect == "runs" and tool.access(invocation.arguments).risk is Risk.OTHER
        return self._baseline.recording() if is_unconfined else nullcontext()

    @cached_property
    def _baseline(self) -> "Baseline":
        from codegem_jupyter.workspace.baseline import Baseline

        return Baseline(self._context)
