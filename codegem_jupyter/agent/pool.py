"""What a front end keeps between commands: its settings, and which conversation it is in."""

from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager
from pathlib import Path

from codegem_jupyter.agent.agent import Agent
from codegem_jupyter.agent.prompt import Host, Prompt
from codegem_jupyter.agent.routing import Route, Situation, route
from codegem_jupyter.agent.turn import Turn
from codegem_jupyter.agent.user import User
from codegem_jupyter.events import Emit, Notice
from codegem_jupyter.folders import project_root, working_directory
from codegem_jupyter.models.setup.choice import remembered_model
from codegem_jupyter.sessions import directory
from codegem_jupyter.sessions.bookmark import Bookmark
from codegem_jupyter.settings import Settings, set_model

STRICT_FIRST = ("read-only", "ask", "sandbox", "auto")


class AgentPool:
    """Used on the agents' thread."""

    def __init__(
        self,
        host: Host | None = None,
        root: Path | None = None,
        find_bookmark: Callable[[Path], Bookmark] = Bookmark,
    ) -> None:
        self.host = host or Host(follows_cwd=root is None)
        self.config: dict[str, object] = {}  # settings made in this front end
        self.on_event: list[Emit] = []  # of new turns in the current conversation
        self.on_change: list[Callable[[], None]] = []  # of the conversation, its files or the settings
        self.last_turn: Turn | None = None  # the one shown last
        self.is_last_turn_new = False
        self.bookmarks: dict[Path, Bookmark] = {}  # by root
        self._given_root, self._find_bookmark = root, find_bookmark
        self._roots: dict[Path, Path] = {}  # by working directory
        self._agents: dict[tuple[Path, str], Agent] = {}
        self._last_agent: Agent | None = None
        self._cells_run: set[str] = set()
        self._has_moved_on = False

    def settings(self, **flags: object) -> Settings:
        """A mode that was picked before a restart still holds if it is the stricter."""
        settings, picked = Settings.load(self.config), self.bookmark.mode
        is_stricter = (
            picked in STRICT_FIRST[: STRICT_FIRST.index(settings.mode)] and "mode" not in self.config
        )
        return settings.updated({"mode": picked if is_stricter else None}).updated(flags)

    def pick_mode(self, mode: str) -> None:
        self.config["mode"] = self.bookmark.mode = self.settings(mode=mode).mode
        self.save_bookmark()
        self.changed()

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
        if (root := self.root) not in self.bookmarks:
            found = self.bookmarks[root] = self._find_bookmark(root)
            found.current = found.current or _new_name(found)
        return self.bookmarks[root]

    @property
    def current(self) -> Agent:
        """Where a plain prompt goes."""
        return self.agent(self.bookmark.current)

    @property
    def model(self) -> str:
        """Where the next prompt goes; empty where that is still open."""
        return self.settings().model or self.current.model or remembered_model(self.root)

    @property
    def busy(self) -> bool:
        return any(agent.busy for agent in self._agents.values())

    def latest(self, session: str | None = None) -> Agent:
        """The conversation that commands such as `undo` are about."""
        if session:
            return self.agent(directory.existing(self.root, session))
        return self._last_agent or self.current

    def recent(self, session: str | None = None) -> list[Agent]:
        """The one named; or else all of this notebook's, since `undo` reaches back past a `--new`."""
        names = {*self.bookmark.prompts.values(), *(name for root, name in self._agents if root == self.root)}
        return [self.latest(session), *(self.agent(name) for name in names if name and not session)]

    def agent(self, name: str) -> Agent:
        if (key := (self.root, name)) not in self._agents:
            self._agents[key] = Agent(root=self.root, session=name, host=self.host, **self.config)  # type: ignore[arg-type]
        return self._agents[key]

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
        agent = self.agent(directory.existing(self.root, name))
        set_model(self.config, agent.conversation.model)
        self._has_moved_on = True
        return self.switch(name)

    def changed(self) -> None:
        for listener in self.on_change:
            listener()

    def route(self, prompt: Prompt, model: str | None, session: str | None) -> Route:
        """Find where a prompt belongs, and return to the conversation that its cell had before a restart."""
        self._refuse_if_busy()
        current = self.current.conversation
        home = self.is_first_run(prompt.cell) and (session or self.bookmark.prompts.get(prompt.cell or ""))
        situation = Situation(
            current,
            self.settings(model=model).model,
            remembered_model(self.root) if home else "",
            self.agent(home).conversation if home else None,
            session,
            model not in (None, current.model or self.settings().model),
            prompt.anew,
            self._has_moved_on,
        )
        if (found := route(situation)).current != current.name:
            self.switch(found.current)
        return found

    async def show_saved(
        self, name: str, prompt: Prompt, user: User, settings: Settings
    ) -> Turn | str | None:
        """None if there is nothing to show. An unchecked record gives no `Turn` to use."""
        if not (found := await self.agent(name).show_saved(prompt, user, settings)):
            return None
        self._last_agent, self.last_turn, self.is_last_turn_new = self.agent(name), found[0], False
        return "" if found[1] == "unchecked" else found[0]

    @asynccontextmanager
    async def using(self, name: str, cell: str | None, user: User, *, is_named: bool) -> AsyncIterator[Agent]:
        """The agent that is to take a turn; with no name, in a new conversation."""
        if not name and (left := self.current.conversation).turns:
            self._has_moved_on = True
            user.show(Notice(f"Started a new conversation. `resume {left.name}` goes back to the last."))
        agent = self.agent(name) if name else self.switch()
        await self.release(but=(agent, self.current))
        self._refuse_if_busy()  # again, since the panel may have begun meanwhile
        if cell:  # one that names its conversation has none to return to without the flag
            self.bookmark.prompts[cell] = "" if is_named else agent.session
        self.save_bookmark()
        self._last_agent, before = agent, agent.conversation.head
        try:
            yield agent
        finally:
            if agent.conversation.head is not before:
                self.last_turn, self.is_last_turn_new = agent.turns[-1], True
            self._follow_fork(agent)
            self.changed()

    def is_first_run(self, cell: str | None) -> bool:
        """True once for each cell in each kernel."""
        is_first = cell is not None and cell not in self._cells_run
        self._cells_run.add(cell or "")
        return is_first

    async def release(self, but: Sequence[Agent] = ()) -> None:
        """An idle conversation should hold no model server, interpreter or lock."""
        for agent in list(self._agents.values()):
            if agent not in but and not agent.busy:
                await agent.release()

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


def _new_name(bookmark: Bookmark) -> str:
    return directory.new_name(Path(bookmark.notebook).stem)
