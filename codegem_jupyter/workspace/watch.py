"""Knowing which folders have changed without looking at them, so that the others need no second listing."""

import stat
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from codegem_jupyter.workspace.survey import Lister, Survey

if sys.platform == "linux":
    from inotify_simple import INotify, flags

    CHANGES = flags.MODIFY | flags.ATTRIB | flags.CLOSE_WRITE | flags.CREATE | flags.DELETE
    CHANGES |= flags.MOVED_FROM | flags.MOVED_TO
    OF_A_FOLDER, OVERFLOW = flags.ISDIR, flags.Q_OVERFLOW
else:
    CHANGES = OF_A_FOLDER = OVERFLOW = 0


class Watch:
    """Only Linux has told of a change by the time that it is made. Elsewhere, each listing is made anew."""

    def __init__(self) -> None:
        self._listings: dict[str, Survey] = {}
        self._folders: dict[int, str] = {}  # by the number of their watch
        self._linked: set[int] = set()  # files with a second name, by which they can change unheard
        self._inotify: Any = None
        if sys.platform == "linux":
            with suppress(OSError):  # a user may have only so many
                self._inotify = INotify()

    def survey(self, look: Callable[[Lister], Survey]) -> Survey:
        self._catch_up()
        linked, was_known = len(self._linked), bool(self._listings)
        found = look(self._listing)
        if was_known and len(self._linked) > linked:  # its first name may be anywhere
            self._listings.clear()
            return look(self._listing)
        return found

    def note_link(self, path: str, inode: int) -> None:
        self._linked.add(inode)
        self._listings.pop(str(Path(path).parent), None)

    def _catch_up(self) -> None:
        """Forget the listings of the folders that have changed."""
        events = self._inotify.read(timeout=0) if self._inotify else []
        trees = set()
        for event in events:
            self._listings.pop(folder := self._folders.get(event.wd, ""), None)
            if event.mask & OVERFLOW:
                self._listings.clear()
            elif event.mask & OF_A_FOLDER:  # another may now have its name
                trees.add(f"{Path(folder, event.name)}/")
        if prefixes := tuple(trees):
            self._listings = {
                at: it for at, it in self._listings.items() if not f"{at}/".startswith(prefixes)
            }

    def _listing(self, folder: str, make: Callable[[], Survey]) -> Survey:
        if known := self._listings.get(folder):
            return known
        is_watched = False
        with suppress(OSError):  # there is a limit on folders too
            if self._inotify:
                self._folders[self._inotify.add_watch(folder, CHANGES)], is_watched = folder, True
        found = make()
        linked = {it.st_ino for it in found.entries.values() if it.st_nlink > 1 and stat.S_ISREG(it.st_mode)}
        self._linked |= linked
        if is_watched and not linked:
            self._listings[folder] = found
        return found

    def close(self) -> None:
        if self._inotify:
            threading.Thread(target=self._inotify.close, daemon=True).start()  # the system takes its time
