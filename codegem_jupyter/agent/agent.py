"""`Agent`: one conversation, joined to its model, its tools and its project."""

import asyncio
import os
import uuid
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import replace
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Self

from codegem_jupyter.agent import captions, saved_answers
from codegem_jupyter.agent.background import Job, run_async, run_blocking
from codegem_jupyter.agent.context.attachments import ImageSource
from codegem_jupyter.agent.context.system_prompt import system_prompt
from codegem_jupyter.agent.prompt import Host, Prompt
from codegem_jupyter.agent.runner import TurnRunner
from codegem_jupyter.agent.turn import Turn
from codegem_jupyter.agent.user import Question, User
from codegem_jupyter.errors import CodeGemError
from codegem_jupyter.events import Emit, Event, Notice, Standing, TurnFinished, TurnStarted
from codegem_jupyter.folders import project_root, working_directory
from codegem_jupyter.messages import Request
from codegem_jupyter.models import open_model
from codegem_jupyter.models.base import Model
from codegem_jupyter.notebook.inserted_cells import InsertionTracker
from codegem_jupyter.sessions import directory
from codegem_jupyter.sessions.conversation import Conversation
from codegem_jupyter.sessions.turn_record import TurnRecord
from codegem_jupyter.settings import Settings
from codegem_jupyter.text import counted, one_line
from codegem_jupyter.tools.toolbox import Toolbox
from codegem_jupyter.variables.bindings import Bindings
from codegem_jupyter.workspace.context import TurnContext
from codegem_jupyter.workspace.reads import Reads
from codegem_jupyter.workspace.undo.turn import UndoReport


class Agent:
    """A coding agent in one conversation.

    `root` is the project, and the folder that relative paths start from; without it they start from the
    working directory. `session` names the conversation, to continue it later. Other keywords are settings.
    """

    def __init__(
        self,
        model: str | None = None,
        *,
        root: str | os.PathLike[str] | None = None,
        session: str | None = None,
        host: Host | None = None,
        **settings: object,
    ) -> None:
        self._settings = Settings.load({"model": model, **settings})  # of the latest turn
        self.root = project_root(working_directory()) if root is None else existing_folder(root)
        self._follows_cwd = root is None or bool(host and host.follows_cwd)
        self.conversation = Conversation(directory.path_of(self.root, session or directory.new_name()))
        self._host = host or Host()
        self._reads, self._bindings = Reads(), list[Bindings]()
        self._model: Model | None = None
        self._tools: Toolbox | None = None
        self._opened_with: Settings | None = None
        self.busy = False
        self.window_tokens: int | None = None  # known once the model has started

    def run(self, prompt: str, images: Sequence[ImageSource] = ()) -> Turn:
        """Work on `prompt` until the model answers. A failed turn raises `CodeGemError`."""
        return run_blocking(lambda user: self.take_turn(Prompt(prompt, images), user))

    async def arun(self, prompt: str, images: Sequence[ImageSource] = ()) -> Turn:
        return await run_async(lambda user: self.take_turn(Prompt(prompt, images), user))

    def undo(self) -> UndoReport:
        """Take back the newest turn's changes to files and cells. Each call goes one turn further back."""
        return run_blocking(lambda _: self.take_back())

    def redo(self) -> UndoReport:
        """Take back the latest `undo`."""
        return run_blocking(lambda _: self.take_back(self.redoable(), again=True))

    def close(self) -> None:
        run_blocking(lambda _: self._close())

    @property
    def session(self) -> str:
        return self.conversation.name

    @property
    def model(self) -> str:
        """Empty until one is chosen."""
        return self.conversation.model or self._settings.model

    @property
    def turns(self) -> list[Turn]:
        """The turns that the model knows, oldest first."""
        return [self._turn(record) for record in self.conversation.branch()]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await Job(self._close()).result()

    # What follows is for front ends, and runs on the agents' thread.

    @property
    def all_turns(self) -> list[Turn]:
        """Those on abandoned branches too."""
        return [self._turn(record) for record in self.conversation.turns.values()]

    async def take_turn(
        self, prompt: Prompt, user: User, settings: Settings | None = None, listeners: Sequence[Emit] = ()
    ) -> Turn:
        """`settings` hold from this turn on."""
        if not prompt.text.strip():
            raise CodeGemError("The prompt is empty. Write what you want done.")

        def show(event: Event) -> None:
            for listener in (user.show, *listeners):
                listener(event)

        async with self._runner(uuid.uuid4().hex[:12], user, settings, prompt.cell) as runner:
            turn = self._turn(await runner.begin(prompt))
            show(TurnStarted(turn.prompt, turn.model, turn.scripted))
            try:
                await runner.run(turn.record, user, show)
            finally:
                show(TurnFinished(turn.seconds, turn.usage, turn.check))
        return turn

    async def show_saved(
        self, prompt: Prompt, user: User, settings: Settings
    ) -> tuple[Turn, Standing] | None:
        """Show the prompt cell's earlier turn, unless it is to be asked afresh."""
        self.refuse_if_busy()
        self.busy, self._settings = True, settings
        try:
            found = await saved_answers.find(prompt, self.conversation, self.context_for(user), user)
        finally:
            self.busy = False
        if not found:
            return None
        for event in (turn := self._turn(found[0])).events(saved=found[1]):
            user.show(event)
        return turn, found[1]

    async def compact(self, user: User, settings: Settings) -> None:
        if (head := self.conversation.head) is None:
            raise CodeGemError("There is nothing to compact: the conversation is empty.")
        async with self._runner(head.id, user, settings) as runner:
            user.show(await runner.history(self.conversation.head or head).compact(thoroughly=True))

    def undoable(self) -> Turn | None:
        """The newest turn with changes left. One whose conflicts still stand gives way to the others."""
        left = (turn for turn in reversed(self.all_turns) if turn.undoable)
        first = next(left, None)
        return first and next((turn for turn in chain([first], left) if not turn.changes.is_stuck()), first)

    def redoable(self) -> Turn | None:
        turn = max(self.all_turns, key=lambda turn: turn.changes.undone_at(), default=None)
        return turn if turn and turn.changes.undone_at() else None

    async def take_back(self, turn: Turn | None = None, *, again: bool = False) -> UndoReport:
        """Undo `turn`; or `again`, redo it."""
        self.refuse_if_busy()
        self.conversation.claim(may_fork=False)
        if (turn := turn if again else turn or self.undoable()) is None:
            raise CodeGemError(f"There is nothing to {'redo' if again else 'undo'}.")
        undo = self._context(turn.record.id).undo
        report = await (undo.redo() if again else undo.undo())
        if not (again or turn.record.seconds):  # its process died, and so logged no end
            report.unrecorded.append("It was cut off, so what its last command changed may have no record.")
        done, outcome = "brought back" if again else "undid", captions.undone(report, self.root)
        heading = ("Redone. " if again else "Undone. ") if report.restored else ""
        self.conversation.add(turn.record, "undo", text=heading + outcome or "Nothing was left to change.")
        self.conversation.add_news(
            f"The user {done} your changes for {one_line(turn.prompt, 80)!r}. {outcome}"
        )
        return report

    async def release(self) -> None:
        """End all child processes, and let go of the conversation. A new turn takes them up again."""
        await self._close_parts()
        self.conversation.close()

    @asynccontextmanager
    async def _runner(
        self, turn_id: str, user: User, settings: Settings | None, cell: str | None = None
    ) -> AsyncIterator[TurnRunner]:
        self.refuse_if_busy()
        self.busy, self._settings = True, settings or self._settings
        try:
            self._claim(user)
            model = await self._started_model(user)
            context, conversation = self.context_for(user, turn_id), self.conversation
            if context.editor:
                earlier = conversation.attempt(cell) if cell else None
                tracker = InsertionTracker(context.editor, earlier.inserted if earlier else {})
                context = replace(context, editor=tracker)
            self._tools = self._tools or await Toolbox.open(context)
            runner = TurnRunner(conversation, model, self._tools, context, self._host.trusted)
            conversation.begin(
                self._settings.model if "/" in self._settings.model else model.name, system_prompt(context)
            )
            await model.prime(Request(conversation.system, (), self._tools.specs), user.show)
            yield runner
        finally:
            self.busy = False

    def context_for(self, user: User, turn_id: str = "") -> TurnContext:
        kernel = self._host.kernel and partial(self._host.kernel, user)
        return replace(self._context(turn_id), emit=user.show, kernel=kernel, in_main=user.run_in_main)

    def _context(self, turn_id: str) -> TurnContext:
        cwd, host = working_directory() if self._follows_cwd else self.root, self._host
        limit = max(2_000, min((self.window_tokens or 0) // 2, 16_000))  # about a sixth of the window
        context = TurnContext(self.root, cwd, self._settings, host.namespace, host.editor, turn_id, limit)
        return replace(
            context, reads=self._reads, bindings=self._bindings, granted=host.granted, jobs=host.jobs
        )

    def _turn(self, record: TurnRecord) -> Turn:
        return Turn(record, self.conversation, self.root, self._settings)

    def _claim(self, user: User) -> None:
        if fork := self.conversation.claim():
            user.show(Notice(fork))
        if damaged := self.conversation.damaged_lines:
            user.show(Notice(f"Skipped {counted(damaged, 'damaged line')} in {self.session}."))
            self.conversation.damaged_lines = 0
        if not self.conversation.accepts(self._settings.model):
            raise CodeGemError(
                f"The conversation {self.session} belongs to {self.conversation.model}. "
                f"Use that model, or another session for {self._settings.model}."
            )

    async def _started_model(self, user: User) -> Model:
        if not (name := self.model):
            from codegem_jupyter.models.setup.choice import choose_model

            name = await choose_model(self._settings, self.root, lambda *asked: user.ask(Question(*asked)))
        # These need no restart.
        wanted = replace(self._settings, model=name, mode="ask", readable=(), completion_model="")
        if self._model is None or wanted != self._opened_with:
            await self._close_parts()
            self._model = open_model(wanted)
        model = self._model
        self._opened_with = wanted
        await model.start(user.show)
        if "/" not in name:  # a bare provider has now picked its model
            self._opened_with = replace(wanted, model=model.name)
        self.window_tokens = model.capabilities.context
        return model

    def refuse_if_busy(self) -> None:
        if self.busy:
            raise CodeGemError("The agent is still working on another prompt. Wait for it, or stop it.")

    async def _close(self) -> None:
        await asyncio.gather(*(job.stop() for job in self._host.jobs))
        self._bindings.clear()
        await self.release()

    async def _close_parts(self) -> None:
        tools, model, self._tools, self._model = self._tools, self._model, None, None
        if tools:
            await tools.aclose()
        if model:
            await model.aclose()


def existing_folder(path: str | os.PathLike[str]) -> Path:
    folder = Path(path).expanduser().resolve()
    if not folder.is_dir():
        raise CodeGemError(f"{folder} is not a folder. Give the project's folder as the root.")
    return folder
