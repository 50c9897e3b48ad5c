"""`Agent`: one conversation, joined to its model, its tools and its project."""

import os
import uuid
from collections.abc import AsyncIterator, Sequence
from contextlib import aclosing, asynccontextmanager
from dataclasses import replace
from pathlib import Path
from typing import Self

from codegem_jupyter.agent import captions, freshness
from codegem_jupyter.agent.attachments import ImageSource
from codegem_jupyter.agent.background import Job, attend, attend_async
from codegem_jupyter.agent.host import Host, Prompt
from codegem_jupyter.agent.turn import Turn
from codegem_jupyter.agent.turn_runner import TurnRunner
from codegem_jupyter.agent.user import Question, User
from codegem_jupyter.errors import CodeGemError
from codegem_jupyter.events import Notice, TurnFinished, TurnStarted
from codegem_jupyter.folders import project_root, working_directory
from codegem_jupyter.messages import Request
from codegem_jupyter.models import open_model
from codegem_jupyter.models.base import Model, Primable
from codegem_jupyter.sessions import catalogue
from codegem_jupyter.sessions.conversation import Conversation
from codegem_jupyter.sessions.turn_record import TurnRecord
from codegem_jupyter.settings import Settings
from codegem_jupyter.text import counted, one_line
from codegem_jupyter.tools.toolbox import Toolbox
from codegem_jupyter.workspace.undo import UndoReport
from codegem_jupyter.workspace.workspace import Workspace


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
        self.settings = Settings.load({"model": model, **settings})
        self.root = project_root(working_directory()) if root is None else existing_folder(root)
        self.cwd = None if root is None else self.root
        self.conversation = Conversation(catalogue.path_of(self.root, session or catalogue.new_name()))
        self._host = host or Host()
        self._workspace = Workspace(self.root, self.settings, self._host.namespace, self._host.editor)
        self._model: Model | None = None
        self._tools: Toolbox | None = None
        self._opened_with: Settings | None = None
        self.busy = False
        self.window_tokens: int | None = None  # known once the model has started

    def run(self, prompt: str, images: Sequence[ImageSource] = ()) -> Turn:
        """Work on `prompt` until the model answers. A failed turn raises `CodeGemError`."""
        return attend(lambda user: self.take_turn(Prompt(prompt, images), user))

    async def arun(self, prompt: str, images: Sequence[ImageSource] = ()) -> Turn:
        return await attend_async(lambda user: self.take_turn(Prompt(prompt, images), user))

    def undo(self) -> UndoReport:
        """Take back the newest turn's changes to files and cells. Each call goes one turn further back."""
        return attend(lambda _: self.take_back())

    def close(self) -> None:
        attend(lambda _: self.release())

    @property
    def session(self) -> str:
        return self.conversation.name

    @property
    def model(self) -> str:
        """Empty until one is chosen."""
        return self.conversation.model or self.settings.model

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
        await Job(self.release()).result()

    # What follows is for front ends, and runs on the agents' thread.

    @property
    def all_turns(self) -> list[Turn]:
        """Those on abandoned branches too."""
        return [self._turn(record) for record in self.conversation.turns.values()]

    async def take_turn(self, prompt: Prompt, user: User) -> Turn:
        if not prompt.text.strip():
            raise CodeGemError("The prompt is empty. Write what you want done.")
        turn_id = uuid.uuid4().hex[:12]
        async with self._runner(turn_id, user) as runner:
            turn = self._turn(await runner.begin(prompt, turn_id))
            user.show(TurnStarted(turn.prompt, turn.model, turn.scripted))
            try:
                await runner.run(turn.record, user)
            finally:
                user.show(TurnFinished(turn.seconds, turn.usage, turn.check))
        return turn

    async def saved_turn(self, prompt: Prompt) -> Turn | None:
        """The prompt cell's earlier answer, if nothing that it rests on has changed."""
        branch = self.conversation.branch()
        record = next((turn for turn in branch if turn.cell == prompt.cell), None)
        if self.busy or record is None or record.status != "done":
            return None
        self._enter(record.id)
        is_same_prompt = prompt.digests(self._workspace.secrets).items() <= record.told.items()
        since = branch[branch.index(record) :]
        if is_same_prompt and await freshness.still_holds(record, since, self._workspace):
            return self._turn(record)
        return None

    async def compact(self, user: User) -> None:
        if (head := self.conversation.head) is None:
            raise CodeGemError("There is nothing to compact: the conversation is empty.")
        async with self._runner(head.id, user) as runner:
            user.show(await runner.window(self.conversation.head or head).compact(thoroughly=True))

    def undoable(self) -> Turn | None:
        """The newest turn whose changes have not been taken back."""
        return next((turn for turn in reversed(self.all_turns) if turn.undoable), None)

    async def take_back(self, turn: Turn | None = None) -> UndoReport:
        self.refuse_if_busy()
        self.conversation.claim(may_fork=False)
        if (turn := turn or self.undoable()) is None:
            raise CodeGemError("There is nothing to undo: no change by `write` or `edit` is left.")
        self._enter(turn.record.id)
        report = await self._workspace.undo.undo(turn.record.id)
        outcome = captions.undone(report, self.root)
        self.conversation.add_news(
            f"The user undid your changes for {one_line(turn.prompt, 80)!r}. {outcome}"
        )
        self.conversation.add_left(await freshness.of_changes(report.restored, self._workspace))
        return report

    async def release(self) -> None:
        """End all child processes, and let go of the conversation. A new turn takes them up again."""
        await self._close_parts()
        self.conversation.close()

    @asynccontextmanager
    async def _runner(self, turn_id: str, user: User) -> AsyncIterator[TurnRunner]:
        self.refuse_if_busy()
        self.busy = True
        try:
            self._claim(user)
            model = await self._started_model(user)
            self._enter(turn_id)
            self._tools = self._tools or await Toolbox.open(self._workspace)
            runner = TurnRunner(self.conversation, model, self._tools, self._workspace, self._host)
            self.conversation.begin(
                self.settings.model if "/" in self.settings.model else model.name, runner.system
            )
            if isinstance(model, Primable):
                async for event in model.prime(Request(self.conversation.system, (), self._tools.specs)):
                    user.show(event)
            yield runner
        finally:
            self.busy = False

    def _turn(self, record: TurnRecord) -> Turn:
        return Turn(record, self.conversation, self._workspace)

    def _claim(self, user: User) -> None:
        if fork := self.conversation.claim():
            user.show(Notice(fork))
        if damaged := self.conversation.damaged_lines:
            user.show(
                Notice(f"Skipped {counted(damaged, 'damaged line')} in the conversation {self.session}.")
            )
            self.conversation.damaged_lines = 0
        if not self.conversation.accepts(self.settings.model):
            raise CodeGemError(
                f"The conversation {self.session} belongs to {self.conversation.model}. "
                f"Use that model, or another session for {self.settings.model}."
            )

    async def _started_model(self, user: User) -> Model:
        name = self.model or await self._chosen_model(user)
        wanted = replace(self.settings, model=name, mode="ask")  # the mode concerns neither model nor tools
        if self._model is None or wanted != self._opened_with:
            await self._close_parts()
            self._model = open_model(wanted)
        model = self._model
        async with aclosing(model.start()) as events:
            self._opened_with = wanted
            async for event in events:
                user.show(event)
        if "/" not in name:  # a bare provider has now picked its model
            self._opened_with = replace(wanted, model=model.name)
        self.window_tokens = model.capabilities.context
        return model

    async def _chosen_model(self, user: User) -> str:
        from codegem_jupyter.models.choice import choose_model

        return await choose_model(
            self.settings, self.root, lambda text, options: user.ask(Question(text, options))
        )

    def _enter(self, turn_id: str) -> None:
        # A result may fill about a sixth of the window.
        output_limit = max(2_000, min((self.window_tokens or 0) // 2, 16_000))
        self._workspace.editor = self._host.editor
        self._workspace.begin_turn(turn_id, self.cwd or working_directory(), self.settings, output_limit)

    def refuse_if_busy(self) -> None:
        if self.busy:
            raise CodeGemError("The agent is still working on another prompt. Wait for it, or stop it.")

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
