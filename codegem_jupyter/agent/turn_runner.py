"""One turn from start to end: brief the model, run the loop, and log each event before the next happens."""

import asyncio
from collections.abc import AsyncGenerator
from contextlib import aclosing, suppress
from functools import partial

from codegem_jupyter.agent import attachments, captions, freshness
from codegem_jupyter.agent.approvals import approve
from codegem_jupyter.agent.attachments import Attachments
from codegem_jupyter.agent.briefing import Briefing, digest, named_in
from codegem_jupyter.agent.checker import Checker
from codegem_jupyter.agent.checks import gist
from codegem_jupyter.agent.evidence import calls_of
from codegem_jupyter.agent.goal import Goal, tables_meant
from codegem_jupyter.agent.handover import Handover, project_files
from codegem_jupyter.agent.host import Host, Prompt
from codegem_jupyter.agent.inserted_cells import InsertionTracker
from codegem_jupyter.agent.intent import Intent, read_intent
from codegem_jupyter.agent.loop import Approver, run_turn
from codegem_jupyter.agent.prompt import system_prompt
from codegem_jupyter.agent.review import Review
from codegem_jupyter.agent.user import User
from codegem_jupyter.agent.window import Window
from codegem_jupyter.errors import CodeGemError
from codegem_jupyter.events import CallFinished, CallStarted, Checked, Event, Rejected, Replied
from codegem_jupyter.messages import JSONObject, UserMessage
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
        known, intent = parent.told if parent else {}, read_intent(prompt.text.replace("@", ""))
        self._attached = await attachments.gather(prompt.text, prompt.images, self._workspace)
        tables = await self._add_tables(prompt.text, intent, known)
        self._goal = Goal.of(
            intent,
            await project_files(self._workspace),
            self._workspace,
            has_data=bool(tables) or self._attached.has_data,
            failed_cell=prompt.failed_cell,
        )
        if self._attached.images and not self._model.capabilities.vision:
            raise CodeGemError(
                f"{self._model.name} cannot see images. Remove them, or use a model with vision."
            )

        is_brief = self._goal.is_about_data and self._model.capabilities.small
        briefing = Briefing(self._workspace, known, prompt.text, self._attached.variables, brief=is_brief)
        news = self._news(dropped)
        instructions = self._newer_instructions(known.get("system", digest(self._conversation.system)))
        sections = [instructions, *news, briefing.text, *self._attached.texts, prompt.context]

        mask = self._workspace.secrets.mask
        context = mask("\n\n".join(filter(None, sections)))
        plain = mask(self._attached.plain) if self._attached.plain != prompt.text else ""
        request = UserMessage(mask(prompt.text), context, tuple(self._attached.images), plain)
        told = briefing.told | {"news": news, "system": digest(self.system), "tables": tables}
        told |= prompt.digests(self._workspace.secrets)
        earlier = self._conversation.attempt(prompt.cell) if prompt.cell else None
        if self._host.editor:
            self._tracker = InsertionTracker(self._host.editor, earlier.inserted if earlier else {})
        return self._conversation.add_turn(turn_id, parent, request, prompt.cell, told)

    async def run(self, turn: TurnRecord, user: User) -> None:
        settings = self._workspace.settings
        approver = partial(approve, mode=settings.mode, user=user, trusted=self._host.trusted)
        small = self._model.capabilities.small
        self._checker = Checker(self._goal, self._tools, approver, self._workspace, small=small)
        self._workspace.editor = self._tracker
        try:
            await self._tools.begin_turn()
            async with aclosing(self._work(turn, approver)) as events:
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

    async def _work(self, turn: TurnRecord, approver: Approver) -> AsyncGenerator[Event, None]:
        async for event in self._checker.look_first():
            yield event
        await self._hand_over(turn)
        review = Review(self._goal, self._checker, turn, self._conversation, self._workspace, self._model)
        ask_model = partial(self.window(turn).ask, review.guided)
        loop = run_turn(ask_model, self._tools, approver, review, self._workspace.settings.max_steps)
        async with aclosing(loop) as events:
            async for event in events:
                yield event

    async def _add_tables(self, prompt: str, intent: Intent, known: JSONObject) -> list[str]:
        """Attach the tables that the prompt is about, whether or not it marks them with `@`."""
        workspace, attached = self._workspace, self._attached
        variables = workspace.namespace.variables() if workspace.namespace else {}
        tables = tables_meant(prompt, intent, variables, known.get("tables", ()))
        for name in tables:
            if name not in attached.variables and workspace.settings.share_values:
                await attachments.add_unmarked_table(name, variables[name], workspace, attached)
        return tables

    async def _hand_over(self, turn: TurnRecord) -> None:
        goal, verdict, small = self._goal, self._checker.verdict, self._model.capabilities.small
        is_about_code = (
            not goal.is_about_data and not goal.failed_cell and (goal.intent.names_code or goal.is_about_work)
        )
        handover = Handover(self._workspace, goal.names, small=small)
        query = f"{turn.request.prompt} {gist(verdict.output) if verdict else ''}"
        wanted = handover.in_traceback(turn.request.context) if goal.failed_cell else goal.intent.files
        await handover.gather(wanted, query, self._attached.files, searches=is_about_code)
        self._attached.files += handover.files
        listing = handover.listing() if is_about_code or handover.texts else ""
        is_listed = any(listing in each.request.context for each in turn.lineage())
        sections = [
            "" if is_listed else listing,
            *handover.texts,
            verdict.report(brief=small) if verdict else "",
        ]
        if text := "\n\n".join(filter(None, sections)):
            self._conversation.add_context(turn, self._workspace.secrets.mask(text))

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
            case Rejected(reason, reply=reply):
                self._conversation.add_rejected(turn, reason, reply)
            case Checked(call, result):
                self._conversation.add_check(turn, call, result)
            case CallStarted(call):
                self._conversation.start_call(turn, call)
            case CallFinished(_, result):
                self._conversation.add_result(turn, result)

    async def _end(self, turn: TurnRecord, status: Status, used: dict[str, str | None]) -> None:
        inserted = self._tracker.inserted if self._tracker else {}
        self._conversation.end_turn(turn, status, used, inserted, self._checker.summary())
        changed = self._workspace.undo.changed(turn.id)
        self._conversation.add_left(await freshness.of_changes(changed, self._workspace))

    async def _rests_on(self, turn: TurnRecord) -> dict[str, str | None]:
        """Fingerprints of all that the answer used, and of what its prompt mentioned in vain."""
        workspace, tools, attached = self._workspace, self._tools, self._attached
        calls = [each.call for each in calls_of([turn])]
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
