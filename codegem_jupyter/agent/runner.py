"""One turn from start to end: brief the model, run the loop, and log each event before the next happens."""

import asyncio
from contextlib import suppress
from functools import partial

from codegem_jupyter.agent import captions, saved_answers
from codegem_jupyter.agent.approvals import approve
from codegem_jupyter.agent.context import attachments
from codegem_jupyter.agent.context.attachments import Attachments
from codegem_jupyter.agent.context.compaction import History
from codegem_jupyter.agent.context.handover import Handover, project_files
from codegem_jupyter.agent.context.kernel_context import KernelContext
from codegem_jupyter.agent.context.system_prompt import system_prompt
from codegem_jupyter.agent.intent import Intent, read_intent
from codegem_jupyter.agent.loop import run_turn
from codegem_jupyter.agent.prompt import Prompt
from codegem_jupyter.agent.review.checker import Checker
from codegem_jupyter.agent.review.checks import gist
from codegem_jupyter.agent.review.goal import Goal, tables_meant
from codegem_jupyter.agent.review.reviewer import Reviewer
from codegem_jupyter.agent.user import User
from codegem_jupyter.errors import CodeGemError
from codegem_jupyter.events import CallStarted, Emit, Event
from codegem_jupyter.messages import JSONObject, UserMessage
from codegem_jupyter.models.base import Model
from codegem_jupyter.notebook.inserted_cells import InsertionTracker
from codegem_jupyter.sessions.conversation import Conversation
from codegem_jupyter.sessions.turn_record import Compaction, Status, TurnRecord
from codegem_jupyter.text import digest
from codegem_jupyter.tools.toolbox import Toolbox, traits
from codegem_jupyter.workspace.context import TurnContext
from codegem_jupyter.workspace.undo import Undo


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
        self._context, self._trusted = context, trusted
        self._attached = Attachments()
        # The conversation keeps its first system prompt; this one differs if the instructions were edited.
        self.system = system_prompt(context)

    async def begin(self, prompt: Prompt) -> TurnRecord:
        """Log the prompt, on a new branch if its cell has run before."""
        parent, dropped = self._conversation.branching_point(prompt.cell, anew=prompt.anew)
        if dropped:
            self._context.reads.clear()
        known, intent = parent.told if parent else {}, read_intent(prompt.text.replace("@", ""))
        self._attached = await attachments.gather(prompt.text, prompt.images, self._context)
        tables = await self._add_tables(prompt.text, intent, known)
        self._goal = Goal.of(
            intent,
            await project_files(self._context),
            self._context,
            has_data=bool(tables) or self._attached.has_data,
            failed_cell=prompt.failed_cell,
        )
        if self._attached.images and not self._model.capabilities.vision:
            raise CodeGemError(
                f"{self._model.name} cannot see images. Remove them, or use a model with vision."
            )

        is_brief = self._goal.is_about_data and self._model.capabilities.small
        kernel = KernelContext(self._context, known, prompt.text, self._attached.variables, brief=is_brief)
        news = self._news(dropped)
        instructions = self._newer_instructions(known.get("system", digest(self._conversation.system)))
        sections = [instructions, *news, kernel.text, *self._attached.texts, prompt.context]

        mask = self._context.secrets.mask
        context = mask("\n\n".join(filter(None, sections)))
        plain = mask(self._attached.plain) if self._attached.plain != prompt.text else ""
        request = UserMessage(mask(prompt.text), context, tuple(self._attached.images), plain)
        told = kernel.told | {"news": news, "system": digest(self.system), "tables": tables}
        told |= prompt.digests(self._context.secrets)
        return self._conversation.add_turn(self._context.id, parent, request, prompt.cell, told)

    async def run(self, turn: TurnRecord, user: User, show: Emit) -> None:
        context, conversation, tools = self._context, self._conversation, self._tools

        def emit(event: Event) -> None:
            is_read = isinstance(event, CallStarted) and traits(event.call.name).effect == "reads"
            conversation.add_event(turn, event, is_harmless=is_read)
            show(event)

        approver = partial(approve, mode=context.settings.mode, user=user, trusted=self._trusted)
        self._checker = Checker(
            self._goal, tools, approver, context, emit, small=self._model.capabilities.small
        )
        try:
            async with context.at_end:
                tools.begin_turn(context)
                await self._checker.look_first()
                await self._hand_over(turn)
                review = Reviewer(self._checker, turn, conversation, self._model)
                ask_model = partial(self.history(turn).ask, review.guided, emit)
                await run_turn(ask_model, tools, approver, review, emit, context.settings.max_steps)
            used = await saved_answers.rests_on(turn, tools, self._attached, context) if turn.cell else {}
        except BaseException as error:
            status: Status = "stopped" if isinstance(error, asyncio.CancelledError) else "failed"
            with suppress(CodeGemError):  # the first failure is the one to report
                await self._end(turn, status, {})
            raise
        await self._end(turn, "done", used)

    async def _add_tables(self, prompt: str, intent: Intent, known: JSONObject) -> list[str]:
        """Attach the tables that the prompt is about, whether or not it marks them with `@`."""
        context, attached = self._context, self._attached
        variables = context.variables
        tables = tables_meant(prompt, intent, variables, known.get("tables", ()))
        for name in tables:
            if name not in attached.variables and context.settings.share_values:
                await attachments.add_unmarked_table(name, variables[name], context, attached)
        return tables

    async def _hand_over(self, turn: TurnRecord) -> None:
        goal, verdict, small = self._goal, self._checker.verdict, self._model.capabilities.small
        is_about_code = (
            not goal.is_about_data and not goal.failed_cell and (goal.intent.names_code or goal.is_about_work)
        )
        handover = Handover(self._context, goal.names, small=small)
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
            self._conversation.add(turn, "context", text=self._context.secrets.mask(text))

    def history(self, turn: TurnRecord) -> History:
        def pinned() -> str:
            files = self._changed_files(turn.lineage())
            facts = [
                self._newer_instructions(digest(self._conversation.system)),
                files and f"Files changed so far: {files}",
                KernelContext(self._context, {"cells": turn.told.get("cells", ())}).text,
            ]
            return "\n\n".join(filter(None, facts))

        def save(compaction: Compaction) -> None:
            self._conversation.add(turn, "compaction", compaction=compaction)
            self._context.reads.clear()

        return History(
            self._model, self._conversation.system, self._tools.specs, turn, pinned=pinned, save=save
        )

    async def _end(self, turn: TurnRecord, status: Status, used: dict[str, str | None]) -> None:
        context = self._context
        inserted = context.editor.inserted if isinstance(context.editor, InsertionTracker) else {}
        self._conversation.end_turn(turn, status, used=used, inserted=inserted, check=self._checker.summary())
        self._conversation.add_left(await saved_answers.of_changes(context.undo.changed(), context))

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
        undos = (Undo(self._context.root, turn.id) for turn in turns)
        paths = (path for undo in undos if not undo.is_undone() for path in undo.changed())
        return captions.file_list(dict.fromkeys(paths), self._context.root)
