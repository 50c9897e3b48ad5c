"""Recording what an unconfined command changes, by comparing the project with copies from before it.

The copies are kept from call to call, so only what has changed since is read again.
"""

import os
import sqlite3
import stat
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing, suppress
from pathlib import Path

from codegem_jupyter import files
from codegem_jupyter.errors import ToolError
from codegem_jupyter.folders import make_private
from codegem_jupyter.processes.sandbox.base import remove_tree
from codegem_jupyter.processes.threads import in_thread
from codegem_jupyter.secrets import is_credentials_file, is_env_file
from codegem_jupyter.workspace.context import TurnContext
from codegem_jupyter.workspace.survey import MOST_ENTRIES, Survey
from codegem_jupyter.workspace.undo.store import (
    FOLDER,
    LARGEST_COPY,
    LOST,
    FileWrite,
    content_of,
    large_name,
    stamp,
)

LARGEST_FILE, ROOM = 8 * files.MB, 256 * files.MB
MOST_LINKS = 2_000


@asynccontextmanager
async def recording_commands(context: TurnContext) -> AsyncIterator[None]:
    """The command runs even where its changes cannot be recorded, and `undo` then says so."""
    baseline = Baseline(context)
    try:
        await in_thread(lambda _: baseline.take())
        why_not = ""
    except (OSError, sqlite3.Error, ToolError) as error:
        why_not = str(error)
    try:
        yield
    finally:
        try:
            if not why_not:
                baseline.record_changes()  # not in a thread, so that a stop cannot cut it short
        except (OSError, sqlite3.Error, ToolError) as error:
            why_not = str(error)
        remove_tree(baseline.links)
        if why_not:
            context.undo.note_unrecorded(f"What its commands changed was not recorded: {why_not}")


class Baseline:
    """Small files are copied. The others get a hard link, which keeps them unless written in place."""

    def __init__(self, context: TurnContext) -> None:
        self._context = context
        self._home = context.undo.folder.path.with_name("baseline")  # it expires as a turn does
        self.links = self._home / f"links-{os.urandom(4).hex()}"
        self._before = Survey()

    def take(self) -> None:
        self._before = self._survey()
        sizes = {
            path: it.st_size for path, it in self._before.entries.items() if not stat.S_ISDIR(it.st_mode)
        }
        room, copied, linked = ROOM, dict[str, str](), list[str]()
        for path in sorted(sizes, key=sizes.__getitem__):
            is_secret = is_env_file(os.path.basename(path)) or is_credentials_file(path)  # noqa: PTH119
            if sizes[path] <= LARGEST_FILE and not is_secret and (room := room - sizes[path]) >= 0:
                copied[path] = stamp(self._before.entries[path])
            else:
                linked.append(path)
        with closing(self._open()) as database, database:
            stored = {
                os.fsdecode(path): it for path, it in database.execute("SELECT path, stamp FROM copies")
            }
            gone = [(os.fsencode(path),) for path in stored.keys() - copied.keys()]
            database.executemany("DELETE FROM copies WHERE path = ?", gone)
            for path, current in copied.items() - stored.items():
                with suppress(OSError):
                    row = os.fsencode(path), current, content_of(Path(path))[1]
                    database.execute("REPLACE INTO copies VALUES (?, ?, ?)", row)
        for path in linked[:MOST_LINKS]:
            with suppress(OSError):  # the data folder may be on another disk
                os.link(path, make_private(self.links) / str(self._before.entries[path].st_ino))
                self._before.entries[path] = os.lstat(path)

    def record_changes(self) -> None:
        before, after, folder = self._before.entries, self._survey().entries, self._context.undo.folder
        writes = []
        for name in sorted(
            path for path in before.keys() | after if _state(before.get(path)) != _state(after.get(path))
        ):
            path, old, new = Path(name), before.get(name), after.get(name)
            if path != self._context.notebook:  # its editor saves it at any time
                modes = old.st_mode if old else 0, new.st_mode if new else 0
                copies = old and self._keep_old(name, old), new and folder.keep_file(path)
                writes.append(FileWrite(path, *copies, 0, *modes))
        if writes := [it for it in writes if (it.before, it.before_mode) != (it.after, it.after_mode)]:
            with folder.recording(*writes):
                pass

    def _keep_old(self, name: str, old: os.stat_result) -> str:
        folder, link = self._context.undo.folder, self.links / str(old.st_ino)
        if stat.S_ISDIR(old.st_mode):
            return FOLDER
        if link.exists() and large_name(link.stat()) == large_name(old):  # it was not written in place
            return str(
                folder.keep_file(link, is_leaving=old.st_size > LARGEST_COPY and link.stat().st_nlink == 1)
            )
        with closing(self._open()) as database:
            query = "SELECT data FROM copies WHERE path = ? AND stamp = ? AND data NOT NULL"
            row = database.execute(query, (os.fsencode(name), stamp(old))).fetchone()
        return folder.keep(row[0], sync=False) if row else LOST

    def _survey(self) -> Survey:
        if not (found := self._context.survey()).is_whole:
            raise ToolError(f"the project has over {MOST_ENTRIES:,} files.")
        return found

    def _open(self) -> sqlite3.Connection:
        database = sqlite3.connect(make_private(self._home) / "copies.sqlite3", timeout=30)
        database.execute("PRAGMA synchronous = OFF")
        database.execute("CREATE TABLE IF NOT EXISTS copies (path BLOB PRIMARY KEY, stamp TEXT, data BLOB)")
        return database


def _state(status: os.stat_result | None) -> object:
    return status and (status.st_mode if stat.S_ISDIR(status.st_mode) else stamp(status))
