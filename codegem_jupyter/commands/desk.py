"""What a front end keeps between commands: its settings, and which conversation it is in."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from codegem_jupyter.agent.agent import Agent
from codegem_jupyter.agent.host import Host, Prompt
from codegem_jupyter.agent.turn import Turn
from codegem_jupyter.agent.user import Question, User
from codegem_jupyter.events import Event, Notice
from codegem_jupyter.folders import project_root, working_directory
from codegem_jupyter.models.choice import remembered_model
from codegem_jupyter.sessions import catalogue
from codegem_jupyter.sessions.bookmark import Bookmark
from codegem_jupyter.settings import Settings, set_model

SIDE = "@"  # joins the names of a main conversation and a model, to name a side conversation


class Desk:
    """Used on the agents' thread. This one remembers nothing; subclasses know their notebook or terminal."""

    def __init__(self, host: Host | None = None, root: Path | None = None) -> None:
        self.host = host or Host()
        self.config: dict[str, object] = {}  # settings made in this front end
        self.on_event: list[Callable[[Event], None]] = []  # of new turns in the current conversation
        self.on_change: list[Callable[[], None]] = []  # of the conversation, its files or the settings
        self.last_turn: Turn | None = None  # the one shown last
        self._given_root = root
        self._roots: dict[Path, Path] = {}  # by working directory
        self._bookmarks: dict[Path, Bookmark] = {}  # by root
        self._agents: dict[tuple[Path, str], Agent] = {}
        self._last_agent: Agent | None = None
        self._cells_run: set[str] = set()
        self._has_moved_on = False  # from the conversations that cells had before this kernel started

    def settings(self, **flags: object) -> Settings:
        return Settings.load(self.config, flags)

    @property
    def root(self) -> Path:
        """The working directory's project. The first one keeps its subfolders, even if nothing marks it."""
        if self._given_root:
            return self._given_root
        if (cwd := working_directory()) not in self._roots:
            self._roots[cwd] = project_root(cwd, known=next(iter(self._roots.values()), None))
        return self._roots[cwd]

    @property
    def bookmark(self) -> Bookmark:
        """Leaving a project leaves its conversation too."""
        if (root := self.root) not in self._bookmarks:
            found = self._bookmarks[root] = self.find_bookmark(root)
            found.current = found.current or _new_name(found)
        return self._bookmarks[root]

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
        if (key := (self.root, name)) not in self._agents:
            agent = Agent(root=self.root, session=name, host=self.host)
            agent.cwd, agent.settings = self._given_root, self.settings()
            self._agents[key] = agent
        return self._agents[key]

    def find_bookmark(self, root: Path) -> Bookmark:
        return Bookmark(root)

    def save_bookmark(self) -> None:
        if self.bookmark.notebook:
            self.bookmark.save()

    def switch(self, name: str | None = None) -> Agent:
        """Make a conversation the current one; with no name, a new one."""
        self.bookmark.current = name or _new_name(self.bookmark)
        self._last_agent = self.last_turn = None
        self.save_bookmark()
        self.changed()
        return self.current

    def resume(self, name: str) -> Agent:
        agent = self.agent(catalogue.existing(self.root, name))
        set_model(self.config, agent.conversation.model)
        self._has_moved_on = True
        return self.switch(name)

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
        self._refuse_if_busy()
        settings = self.settings(model=model, mode=mode)
        main_model = self.current.conversation.model or self.settings().model
        is_aside = bool(session) or model not in (None, main_model)
        home = self._home(prompt, session, settings, is_aside) if self.is_first_run(prompt.cell) else None
        if home and not is_aside:
            self._return_to(home, settings)
        if home and (saved := await self.show_saved(home, prompt, user)):
            return saved

        if is_aside:
            agent = home or self.agent(session or self._side_name(settings.model))
        else:
            agent = self._main_line(prompt, settings, user)
        await self._release_all_but(agent, self.current)
        return await self._take_turn(agent, settings, prompt, user, is_named=bool(session))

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

    def _home(self, prompt: Prompt, session: str | None, settings: Settings, is_aside: bool) -> Agent | None:
        """Where a cell ran before this kernel started, if it still belongs there."""
        name = session or self.bookmark.prompts.get(prompt.cell or "")
        if not name or not (agent := self.agent(name)).conversation.accepts(settings.model):
            return None
        if is_aside or agent is self.current:
            return agent
        has_lost_its_model = SIDE in name and not settings.model
        has_lost_earlier_turns = self._has_moved_on and not prompt.anew
        return None if has_lost_its_model or has_lost_earlier_turns else agent

    def _return_to(self, home: Agent, settings: Settings) -> None:
        """Go on in `home`, unless later prompts would reach a model that the user has left."""
        is_chosen = home.conversation.accepts(settings.model or remembered_model(self.root))
        if home is not self.current and (is_chosen or home.model == self.current.conversation.model):
            self.switch(home.session)

    def _side_name(self, model: str) -> str:
        return f"{self.bookmark.current.partition(SIDE)[0]}{SIDE}{catalogue.slug(model)}"

    def _main_line(self, prompt: Prompt, settings: Settings, user: User) -> Agent:
        conversation = self.current.conversation
        if conversation.turns and (prompt.anew or not conversation.accepts(settings.model)):
            self._has_moved_on = True
            user.show(
                Notice(f"Started a new conversation. `resume {conversation.name}` goes back to the last.")
            )
            return self.switch()
        return self.current if conversation.accepts(settings.model) else self.switch()

    async def _take_turn(
        self, agent: Agent, settings: Settings, prompt: Prompt, user: User, *, is_named: bool
    ) -> Turn:
        self._refuse_if_busy()  # again, since the panel may have begun meanwhile
        before, listeners = agent.conversation.head, self.on_event if agent is self.current else []
        if prompt.cell:  # one that names its conversation has none to return to without the flag
            self.bookmark.prompts[prompt.cell] = "" if is_named else agent.session
        self.save_bookmark()
        self._last_agent, agent.settings = agent, settings
        try:
            return await agent.take_turn(prompt, _Overheard(user, listeners))
        finally:
            if agent.conversation.head is not before:
                self.last_turn = agent.turns[-1]
            self._follow_fork(agent)
            self.changed()

    def _follow_fork(self, agent: Agent) -> None:
        """A fork takes the place of its original, also for the cells that ran before it was made."""
        if (agent.root, agent.session) in self._agents:
            return
        fork = {name: agent.session for (_, name), each in self._agents.items() if each is agent}
        self._agents[agent.root, agent.session] = agent
        bookmark = self.bookmark
        bookmark.current = fork.get(bookmark.current, bookmark.current)
        bookmark.prompts = {cell: fork.get(name, name) for cell, name in bookmark.prompts.items()}
        self.save_bookmark()

    def _refuse_if_busy(self) -> None:
        for agent in self._agents.values():
            agent.refuse_if_busy()

    async def _release_all_but(self, *kept: Agent) -> None:
        """An idle conversation should hold no model server, interpreter or lock."""
        for agent in list(self._agents.values()):
            if agent not in kept and not agent.busy:
                await agent.release()


def _new_name(bookmark: Bookmark) -> str:
    return catalogue.new_name(Path(bookmark.notebook).stem)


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
