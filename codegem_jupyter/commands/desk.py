"""What a front end keeps between commands: its settings, and which conversation it is in."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from codegem_jupyter.agent import Agent
from codegem_jupyter.agent.host import Host, Prompt
from codegem_jupyter.agent.turn import Turn
from codegem_jupyter.agent.user import Question, User
from codegem_jupyter.events import Event, Notice
from codegem_jupyter.folders import project_root
from codegem_jupyter.sessions import catalogue
from codegem_jupyter.sessions.bookmark import Bookmark
from codegem_jupyter.settings import Settings


class Desk:
    """Used on the agents' thread. This one remembers nothing; subclasses know their notebook or terminal."""

    def __init__(self, host: Host | None = None, root: Path | None = None) -> None:
        self.host = host or Host()
        self.config: dict[str, object] = {}  # settings made in this front end
        self.on_event: list[Callable[[Event], None]] = []  # of new turns in the current conversation
        self.on_change: list[Callable[[], None]] = []  # of the conversation, its files or the settings
        self.last_turn: Turn | None = None  # the one shown last
        self._given_root = root
        self._bookmark: Bookmark | None = None
        self._agents: dict[str, Agent] = {}
        self._last_agent: Agent | None = None
        self._cells_run: set[str] = set()
        self._has_moved_on = False

    def settings(self, **flags: object) -> Settings:
        return Settings.load(self.config, flags)

    @property
    def bookmark(self) -> Bookmark:
        """Leaving the project's folder leaves its conversation too."""
        if not self._bookmark or not (
            self._given_root or Path.cwd().resolve().is_relative_to(self._bookmark.root)
        ):
            self._bookmark = self.find_bookmark(self._given_root or project_root(Path.cwd()))
            self._bookmark.current = self._bookmark.current or self._new_name()
        return self._bookmark

    @property
    def root(self) -> Path:
        return self.bookmark.root

    @property
    def current(self) -> Agent:
        """Where a plain prompt goes."""
        return self.agent(self.bookmark.current)

    @property
    def busy(self) -> bool:
        return any(agent.busy for agent in self._agents.values())

    def latest(self, session: str | None = None) -> Agent:
        """The conversation that commands such as `undo` are about."""
        if session:
            return self.agent(catalogue.existing(self.root, session))
        return self._last_agent or self.current

    def agent(self, name: str) -> Agent:
        agent = self._agents.get(name)
        if agent is None or agent.root != self.root:
            agent = self._agents[name] = Agent(root=self.root, session=name, host=self.host)
            agent.cwd, agent.settings = self._given_root, self.settings()
        return agent

    def find_bookmark(self, root: Path) -> Bookmark:
        return Bookmark(root)

    def save_bookmark(self) -> None:
        if self.bookmark.notebook:
            self.bookmark.save()

    def switch(self, name: str | None = None) -> Agent:
        """Make a conversation the current one; with no name, a new one."""
        self.bookmark.current = name or self._new_name()
        self._last_agent = self.last_turn = None
        self.save_bookmark()
        self.changed()
        return self.current

    def resume(self, name: str) -> Agent:
        agent = self.agent(catalogue.existing(self.root, name))
        self.set_model(agent.conversation.model)
        self._has_moved_on = True
        return self.switch(name)

    def set_model(self, model: str) -> None:
        if self.settings().provider not in ("", model.partition("/")[0]):
            self.config.pop("base_url", None)  # it was the other provider's
        self.config["model"] = model

    def changed(self) -> None:
        for listener in self.on_change:
            listener()

    async def ask(
        self,
        prompt: Prompt,
        user: User,
        *,
        model: str | None = None,
        mode: str | None = None,
        session: str | None = None,
    ) -> Turn:
        """Run a turn in the conversation where it belongs, or show its saved answer."""
        settings = self.settings(model=model, mode=mode)
        on_main_line = not session and model in (
            None,
            self.current.conversation.model or self.settings().model,
        )
        if home := self._home(prompt.cell, session, settings):
            if on_main_line and home is not self.current:
                self.switch(home.session)
            if saved := await self.show_saved(home, prompt, user):
                return saved

        if on_main_line:
            agent = self._main_line(prompt, settings, user)
        else:
            agent = self.agent(
                session or f"{self.bookmark.current.partition('@')[0]}@{catalogue.slug(settings.model)}"
            )
        await self._release_all_but(agent, self.current)
        return await self._take_turn(agent, settings, prompt, user)

    async def show_saved(self, agent: Agent, prompt: Prompt, user: User) -> Turn | None:
        if turn := await agent.saved_turn(prompt):
            self._last_agent, self.last_turn = agent, turn
            for event in turn.events(saved=True):
                user.show(event)
        return turn

    def is_first_run(self, cell: str | None) -> bool:
        """True once for each cell in each kernel."""
        is_first = cell is not None and cell not in self._cells_run
        self._cells_run.add(cell or "")
        return is_first

    async def release(self) -> None:
        await self._release_all_but()

    def _home(self, cell: str | None, session: str | None, settings: Settings) -> Agent | None:
        """Where a cell ran before this kernel started, if it can go on there."""
        name = self.bookmark.prompts.get(cell or "")
        if not self.is_first_run(cell) or not name or session not in (None, name):
            return None
        agent = self.agent(name)
        fits = agent.conversation.accepts(settings.model) and (settings.model or session or "@" not in name)
        return agent if fits and (session or not self._has_moved_on) else None

    def _main_line(self, prompt: Prompt, settings: Settings, user: User) -> Agent:
        conversation = self.current.conversation
        if conversation.turns and (prompt.anew or not conversation.accepts(settings.model)):
            self._has_moved_on = True
            user.show(
                Notice(f"Started a new conversation. `resume {conversation.name}` goes back to the last.")
            )
            return self.switch()
        return self.current if conversation.accepts(settings.model) else self.switch()

    async def _take_turn(self, agent: Agent, settings: Settings, prompt: Prompt, user: User) -> Turn:
        for other in self._agents.values():
            other.refuse_if_busy()
        is_current, before = agent is self.current, agent.conversation.head
        self._last_agent, agent.settings = agent, settings
        self._note(agent, prompt.cell, is_current)
        try:
            return await agent.take_turn(prompt, _Overheard(user, self.on_event if is_current else []))
        finally:
            if agent.conversation.head is not before:
                self.last_turn = agent.turns[-1]
            if agent.session not in self._agents:  # it forked
                self._agents[agent.session] = agent
                self._note(agent, prompt.cell, is_current)
            self.changed()

    def _note(self, agent: Agent, cell: str | None, is_current: bool) -> None:
        if is_current:
            self.bookmark.current = agent.session
        if cell:
            self.bookmark.prompts[cell] = agent.session
        self.save_bookmark()

    async def _release_all_but(self, *kept: Agent) -> None:
        """An idle conversation should hold no model server, interpreter or lock."""
        for agent in list(self._agents.values()):
            if agent not in kept and not agent.busy:
                await agent.release()

    def _new_name(self) -> str:
        return catalogue.new_name(Path(self._bookmark.notebook if self._bookmark else "").stem)


@dataclass
class _Overheard:
    user: User
    listeners: list[Callable[[Event], None]]

    def show(self, event: Event) -> None:
        self.user.show(event)
        for listener in self.listeners:
            listener(event)

    async def ask(self, question: Question) -> str | None:
        return await self.user.ask(question)
