"""One turn from start to end: brief the model, run the loop, and log each event before the next happens."""

import asyncio
from contextlib import aclosing, suppress
from functools import partial

from codegem_jupyter.agent import attachments, captions, freshness
from codegem_jupyter.agent.approvals import approve
from codegem_jupyter.agent.attachments import Attachments
from codegem_jupyter.agent.briefing import Briefing, digest, named_in
from codegem_jupyter.agent.host import Host, Prompt
from codegem_jupyter.agent.inserted_cells import InsertionTracker
from codegem_jupyter.agent.loop import run_turn
from codegem_jupyter.agent.prompt import system_prompt
from codegem_jupyter.agent.user import User
from codegem_jupyter.agent.window import Window
from codegem_jupyter.errors import CodeGemError
from codegem_jupyter.events import CallFinished, CallStarted, Event, Replied
from codegem_jupyter.messages import Reply, UserMessage
from codegem_jupyter.models.base import Model
from codegem_jupyter.sessions.conversation import Conversation
from codegem_jupyter.sessions.turn_record import Compaction, Status, TurnRecord
from codegem_jupyter.tools.toolbox import Toolbox
from codegem_jupyter.workspace.workspace import Workspace


class TurnRunner:
    def __init__(
        self, conversation: Conversation, model: Model, tools: Toolbox, workspace: Workspace, host: Host
    ) -> None:
        self._conversation, self._model, self._tools = conversation, model, tools
        self._workspace, self._host = workspace, host
        self._tracker: InsertionTracker | None = None
        self._attached = Attachments()
        # The conversation keeps its first system prompt; this one differs if the instructions were edited.
        self.system = workspace.secrets.mask(
            system_prompt(workspace.settings.instructions, workspace.root, workspace.cwd)
        )

    async def begin(self, prompt: Prompt, turn_id: str) -> TurnRecord:
        """Log the prompt, on a new branch if its cell has run before."""
        parent, dropped = self._conversation.branching_point(prompt.cell, anew=prompt.anew)
        if dropped:
            self._workspace.forget_reads()
        self._attached = await attachments.gather(prompt.text, prompt.images, self._workspace)
        if self._attached.images and not self._model.capabilities.vision:
            raise CodeGemError(
                f"{self._model.name} cannot see images. Remove them, or use a model with vision."
            )

        known = parent.told if parent else {}
        briefing = Briefing(self._workspace, known, prompt.text)
        news = self._news(dropped)
        instructions = self._newer_instructions(known.get("system", digest(self._conversation.system)))
        sections = [instructions, *news, briefing.text, *self._attached.texts, prompt.context]

        mask = self._workspace.secrets.mask
        context = mask("\n\n".join(filter(None, sections)))
        request = UserMessage(mask(prompt.text), context, tuple(self._attached.images))
        told = briefing.told | {"news": news, "system": digest(self.system)}
        told |= prompt.digests(self._workspace.secrets)
        earlier = self._conversation.attempt(prompt.cell) if prompt.cell else None
        if self._host.editor:
            self._tracker = InsertionTracker(self._host.editor, earlier.inserted if earlier else {})
        return self._conversation.add_turn(turn_id, parent, request, prompt.cell, told)

    async def run(self, turn: TurnRecord, user: User) -> None:
        settings = self._workspace.settings
        approver = partial(approve, mode=settings.mode, user=user, trusted=self._host.trusted)
        self._workspace.editor = self._tracker
        try:
            await self._tools.begin_turn()
            loop = run_turn(self.window(turn).ask, self._tools, approver, settings.max_steps)
            async with aclosing(loop) as events:
                async for event in events:
                    self._log(turn, event)
                    user.show(event)
            # Only a prompt cell's answer is ever shown again.
            used = await self._rests_on(turn) if turn.cell else {}
        except BaseException as error:
            with suppress(CodeGemError):  # the first failure is the one to report
                await self._end(
                    turn, "stopped" if isinstance(error, asyncio.CancelledError) else "failed", {}
                )
            raise
        finally:
            self._workspace.editor = self._host.editor
        await self._end(turn, "done", used)

    def window(self, turn: TurnRecord) -> Window:
        def pinned() -> str:
            files = self._changed_files(turn.lineage())
            facts = [
                self._newer_instructions(digest(self._conversation.system)),
                files and f"Files changed so far: {files}",
                Briefing(self._workspace, {"cells": turn.told.get("cells", ())}).text,
            ]
            return "\n\n".join(filter(None, facts))

        def save(compaction: Compaction) -> None:
            self._conversation.add_compaction(turn, compaction)
            self._workspace.forget_reads()

        return Window(
            self._model, self._conversation.system, self._tools.specs, turn, pinned=pinned, save=save
        )

    def _log(self, turn: TurnRecord, event: Event) -> None:
        match event:
            case Replied(reply):
                self._conversation.add_reply(turn, reply)
            case CallStarted(call):
                self._conversation.start_call(turn, call)
            case CallFinished(_, result):
                self._conversation.add_result(turn, result)

    async def _end(self, turn: TurnRecord, status: Status, used: dict[str, str | None]) -> None:
        self._conversation.end_turn(turn, status, used, self._tracker.inserted if self._tracker else {})
        changed = self._workspace.undo.changed(turn.id)
        self._conversation.add_left(await freshness.of_changes(changed, self._workspace))

    async def _rests_on(self, turn: TurnRecord) -> dict[str, str | None]:
        """Fingerprints of all that the answer used, and of what its prompt mentioned in vain."""
        workspace, tools, attached = self._workspace, self._tools, self._attached
        calls = [call for message in turn.messages if isinstance(message, Reply) for call in message.calls]
        files = {
            *tools.files_used,
            *attached.files,
            *(workspace.cwd / word for word in attached.unknown),
            *workspace.undo.changed(turn.id),
            *await asyncio.to_thread(freshness.sources_behind, calls, workspace.root),
        }
        read_any = bool(attached.files) or any(call.name == "read" for call in calls)
        variables = workspace.namespace.variables() if workspace.namespace else {}
        named = [*named_in(turn.request.prompt, variables), *(w.partition(".")[0] for w in attached.unknown)]
        keys = [
            *await freshness.file_keys(files, workspace, read_any=read_any),
            *(f"variable:{name}" for name in {*tools.variables_used, *attached.variables}),
            *(f"summary:{name}" for name in named),
            *(["cwd:"] if calls or attached.files else []),
        ]
        return await freshness.fingerprints(keys, workspace)

    def _news(self, dropped: list[TurnRecord]) -> list[str]:
        """What has happened unknown to the model, with what the `dropped` turns were told or have changed."""
        news = [*(text for turn in dropped for text in turn.told["news"]), *self._conversation.news]
        if files := self._changed_files(dropped):
            news.append(
                f"Turns that are no longer shown changed these files, and the changes remain: {files}"
            )
        return list(dict.fromkeys(news))

    def _newer_instructions(self, known_digest: str) -> str:
        if known_digest == digest(self.system):
            return ""
        return f"Your instructions have changed. They now read:\n{self.system}"

    def _changed_files(self, turns: list[TurnRecord]) -> str:
        undo = self._workspace.undo
        paths = (path for turn in turns if not undo.is_undone(turn.id) for path in undo.changed(turn.id))
        return captions.file_list(dict.fromkeys(paths), self._workspace.root)
