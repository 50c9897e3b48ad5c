"""What `bash` and `python` have in common: running confined, and explaining the walls that they meet."""

import asyncio
import heapq
import os
import re
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

from codegem_jupyter.errors import ToolError
from codegem_jupyter.events import CallPrinted
from codegem_jupyter.messages import JSONObject
from codegem_jupyter.processes.output import Output
from codegem_jupyter.processes.process import Ending, Process
from codegem_jupyter.processes.sandbox.base import Policy, Sandbox, programs
from codegem_jupyter.processes.sandbox.selfcheck import availability
from codegem_jupyter.processes.threads import in_thread
from codegem_jupyter.secrets import is_credentials_file
from codegem_jupyter.tools.base import Access, Risk, Tool
from codegem_jupyter.workspace.context import SKILLS, TurnContext
from codegem_jupyter.workspace.staging import Staging
from codegem_jupyter.workspace.survey import MOST_ENTRIES
from codegem_jupyter.workspace.undo.store import LARGEST_COPY

TAIL_SECONDS = 0.5
MOST_SEALED = 20  # each is a mount; a change to any other is refused afterwards
WAY_OUT = "To ask the user to run it unconfined, begin it with the line: # unconfined: REASON"
_REQUEST = re.compile(r"\s*# ?unconfined:(.*)")
_PATH = re.compile(r"""(?<![\w./:~)\]}-])(?:~|\.\.)?/[^\s'"`;|&<>(),:*?{]+""")
_WALLS = {
    r"Network is unreachable|name resolution|Name or service not known|not resolve|Connection refused"
    r"|Couldn't connect|Failed to connect": "The sandbox has no network, and no local services.",
    r"Read-only file system|Device or resource busy|Value too large for defined": (
        "The sandbox changes only the project's own files: no repository, environment or very large file."
    ),
    r"Invalid cross-device link": "The sandbox cannot rename a folder in place: use `mv` or shutil.move.",
    r"Permission denied|Operation not permitted": "The sandbox may have refused this.",
}


class CodeTool(Tool):
    effect = "runs"

    def access(self, arguments: JSONObject) -> Access:
        code = arguments[self.subject]
        if self.is_confined(code):
            return Access(Risk.CONFINED, code, folders=_folders_to_grant(code, self.context))
        request = _REQUEST.match(code) if self.context.is_sandboxed else None
        return Access(Risk.OTHER, code, reason=request[1].strip() or "no reason given" if request else "")

    def is_confined(self, code: str) -> bool:
        return self.context.is_sandboxed and not _REQUEST.match(code)

    @asynccontextmanager
    async def confinement(self, code: str) -> AsyncIterator["Confinement"]:
        context, confinement = self.context, Confinement(self.context, code)
        if self.is_confined(code):
            confinement.policy = await in_thread(lambda _: plan(context))
        try:
            yield confinement
        finally:
            if confinement.sandbox:
                confinement.sandbox.close()


@dataclass
class Confinement:
    """Of one call. Without a `policy` it is unconfined."""

    context: TurnContext
    code: str
    policy: Policy | None = None
    sandbox: Sandbox | None = None
    began: int = field(default_factory=time.time_ns)
    has_failed: bool = False  # its changes were refused

    async def finish(self, process: Process, seconds: float, output: Output) -> Ending:
        """Wait for `process`, and show its last lines meanwhile."""

        async def show_tail() -> None:
            while True:
                await asyncio.sleep(TAIL_SECONDS)
                self.context.emit(CallPrinted(output.tail()))

        showing = asyncio.create_task(show_tail())
        try:
            return await process.finish(seconds, output.add)
        finally:
            showing.cancel()

    def settle(self, output: str, *, failed: bool) -> list[str]:
        """Make the call's changes in the project. Returns notes on the walls that it met."""
        if not (sandbox := self.sandbox):
            return []
        context, staging = self.context, Staging(sandbox.changes, self.began, self.context)
        walls = [
            f"{wall} {sandbox.limits}".strip() for sign, wall in _WALLS.items() if re.search(sign, output)
        ]
        walls = walls[:1] if failed or "Read-only" in output else []
        if unseen := [
            it for it in _named_paths(f"{self.code} {output * failed}", context) if not sandbox.shows(it)
        ]:
            walls.append(f"The sandbox cannot reach {unseen[0]}.")
        if any(f"/tmp/{file.name}" in self.code for file in sandbox.temp.iterdir() if file.is_file()):
            walls.append("Its files in /tmp are gone with the call. Save them in the project.")
        if staging.dropped:
            walls.append(
                f"{context.name(staging.dropped[0])} is in use, so the call had a copy, now discarded."
            )
        if staging.refusal:
            walls.append(f"None of its changes to files were kept: {staging.refusal}.")
            self.has_failed = True
        elif staging.changes and context.is_trial:
            self.has_failed = True
        elif staging.changes:
            staging.apply()
        return [" ".join([*walls, f"{WAY_OUT}."])] if walls else []


def plan(context: TurnContext) -> Policy:
    if not (found := context.survey()).is_whole:
        raise ToolError(f"The project has over {MOST_ENTRIES:,} files, too many for the sandbox. {WAY_OUT}")
    files = {name: it.st_size for name, it in found.entries.items()}
    large = heapq.nlargest(
        MOST_SEALED, (name for name in files if files[name] > LARGEST_COPY), files.__getitem__
    )
    credentials = [Path(name) for name in files if is_credentials_file(name)]
    hidden = [path for path in (*found.skipped, *context.own_folders, *credentials) if not path.is_symlink()]
    sealed = [path for path in (*found.managed[:MOST_SEALED], *map(Path, large)) if not path.is_symlink()]
    folders = [*context.readable, Path.home().resolve() / SKILLS]  # a skill may come with scripts
    granted = [it for it in folders if it.is_dir() and not it.is_relative_to(context.root)]
    return Policy(context.root, tuple(granted), tuple(dict.fromkeys(hidden)), tuple(sealed))


def open_sandbox(policy: Policy | None) -> Sandbox | None:
    back_end = availability(policy.root).back_end if policy else None
    return back_end(policy) if back_end and policy else None


def _named_paths(text: str, context: TurnContext) -> list[Path]:
    """The existing files and folders that `text` spells out from outside the working directory."""
    found = []
    for word in list(dict.fromkeys(_PATH.findall(text)))[:50]:
        with suppress(ToolError, OSError):
            if os.path.exists(path := context.resolve(word)) and path not in (Path("/tmp"), Path("/")):  # noqa: PTH110
                found.append(path)
    return found


def _folders_to_grant(code: str, context: TurnContext) -> tuple[Path, ...]:
    """Where the data that `code` names lies. The home folder, and hidden ones, are never proposed."""
    if not (folders := [path if path.is_dir() else path.parent for path in _named_paths(code, context)]):
        return ()
    seen = [context.root, *context.readable, *programs(context.root), *map(Path, ("/dev", "/proc", "/run"))]
    return tuple(
        folder
        for folder in dict.fromkeys(folders)
        if not any(map(folder.is_relative_to, seen))
        and not any(
            it.is_relative_to(folder) for it in (Path.home().resolve(), Path("/tmp"), *context.own_folders)
        )
        and not any(part.startswith(".") for part in folder.parts)
    )
