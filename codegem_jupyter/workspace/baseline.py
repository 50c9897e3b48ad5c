"""Recording what an unconfined command changes, by comparing the project with copies from before it.

The copies are kept from turn to turn, so only what has changed since is read again. A turn's first command
looks at every file, since a watch misses what other machines write; later ones look where the watch points.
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
from codegem_jupyter.workspace.survey import MOST_ENTRIES
from codegem_jupyter.workspace.undo.store import (
    FOLDER,
    LARGEST_COPY,
    LOST,
    FileWrite,
    content_of,
    large_name,
    stamp,
)
from codegem_jupyter.workspace.watch import Watch

LARGEST_FILE, ROOM = 8 * files.MB, 256 * files.MB
MOST_LINKS = 2_000


class Baseline:
    """Small files are copied. The others get a hard link, which keeps them unless written in place."""

    def __init__(self, context: TurnContext) -> None:
        self._context, self._watch = context, Watch()
        context.at_end.callback(self._watch.close)
        self._home = context.undo.folder.path.with_name("baseline")  # it expires as a turn does
        self._links = self._home / f"links-{os.urandom(4).hex()}"
        self._before: dict[str, os.stat_result] = {}
        self._copied: dict[str, os.stat_result] = {}
        self._stamps: dict[str, str] | None = None  # of the copies in the database

    @asynccontextmanager
    async def recording(self) -> AsyncIterator[None]:
        """The command runs even where its changes cannot be recorded, and `undo` then says so."""
        try:
            await in_thread(lambda _: self._take())
            why_not = ""
        except (OSError, sqlite3.Error, ToolError) as error:
            why_not, self._copied, self._stamps = str(error), {}, None
        try:
            yield
        finally:
            try:
                if not why_not:
                    self._record_changes()  # not in a thread, so that a stop cannot cut it short
            except (OSError, sqlite3.Error, ToolError) as error:
                why_not = str(error)
            remove_tree(self._links)
            if why_not:
                self._context.undo.note_unrecorded(f"What its commands changed was not recorded: {why_not}")

    def _take(self) -> None:
        entries = self._before = self._survey()
        copied = self._copied = {path: it for path, it in self._copied.items() if entries.get(path) is it}
        others = (path for path in entries.keys() - copied if not stat.S_ISDIR(entries[path].st_mode))
        room, fresh, linked = ROOM - sum(it.st_size for it in copied.values()), list[str](), list[str]()
        for size, path in sorted((entries[path].st_size, path) for path in others):
            is_secret = is_env_file(os.path.basename(path)) or is_credentials_file(path)  # noqa: PTH119
            fits = size <= LARGEST_FILE and not is_secret and (room := room - size) >= 0
            (fresh if fits else linked).append(path)
        copied |= {path: entries[path] for path in fresh}
        self._store(fresh)
        for path in linked[:MOST_LINKS]:
            with suppress(OSError):  # the data folder may be on another disk
                os.link(path, make_private(self._links) / str(entries[path].st_ino))
                entries[path] = os.lstat(path)
                self._watch.note_link(path, entries[path].st_ino)

    def _store(self, fresh: list[str]) -> None:
        with closing(self._open()) as database, database:
            if self._stamps is None:
                rows = database.execute("SELECT path, stamp FROM copies")
                self._stamps = {os.fsdecode(path): it for path, it in rows}
            for path in self._stamps.keys() - self._copied:
                database.execute("DELETE FROM copies WHERE path = ?", (os.fsencode(path),))
                del self._stamps[path]
            for path in fresh:
                with suppress(OSError):
                    if self._stamps.get(path) != (current := stamp(self._copied[path])):
                        row = os.fsencode(path), current, content_of(Path(path))[1]
                        database.execute("REPLACE INTO copies VALUES (?, ?, ?)", row)
                        self._stamps[path] = current

    def _record_changes(self) -> None:
        before, after, folder = self._before, self._survey(), self._context.undo.folder
        relisted = [
            *(before.keys() - after),
            *(path for path, it in after.items() if before.get(path) is not it),
        ]
        writes = []
        for name in sorted(path for path in relisted if _state(before.get(path)) != _state(after.get(path))):
            path, old, new = Path(name), before.get(name), after.get(name)
            if path != self._context.notebook:  # its editor saves it at any time
                modes = old.st_mode if old else 0, new.st_mode if new else 0
                copies = old and self._keep_old(name, old), new and folder.keep_file(path)
                writes.append(FileWrite(path, *copies, 0, *modes))
        if writes := [it for it in writes if (it.before, it.before_mode) != (it.after, it.after_mode)]:
            with folder.recording(*writes):
                pass

    def _keep_old(self, name: str, old: os.stat_result) -> str:
        folder, link = self._context.undo.folder, self._links / str(old.st_ino)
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

    def _survey(self) -> dict[str, os.stat_result]:
        if not (found := self._watch.survey(self._context.survey)).is_whole:
            raise ToolError(f"the project has over {MOST_ENTRIES:,} files.")
        return found.entries

    def _open(self) -> sqlite3.Connection:
        database = sqlite3.connect(make_private(self._home) / "copies.sqlite3", timeout=30)
        database.execute("PRAGMA synchronous = OFF")
        database.execute("CREATE TABLE IF NOT EXISTS copies (path BLOB PRIMARY KEY, stamp TEXT, data BLOB)")
        return database


def _state(status: os.stat_result | None) -> object:
    return status and (status.st_mode if stat.S_ISDIR(status.st_mode) else stamp(status))
