"""Ending the child without waiting for Python to unload its libraries."""

import atexit
import gc
import io
import os
import sys
from typing import Any

HOLD_FILES_IN_C = {"sqlite3", "dbm", "ctypes"}
FILE_LAYERS = {io.FileIO, io.BufferedReader, io.BufferedWriter, io.TextIOWrapper, io.BytesIO, io.StringIO}


class QuickExit:
    """Unloading pandas takes 70 ms, more than a step may in all, so it is skipped where nothing can be lost.

    That is after threads and exit handlers have run, if the code has imported no further package,
    and left nothing that has a finaliser, such as an open file.
    """

    def __init__(self) -> None:
        self.has_succeeded = False
        self._harmless = set(sys.stdlib_module_names) - HOLD_FILES_IN_C | {"cloudpickle"}
        atexit.register(self._exit)  # the first to be registered runs last

    def note_libraries(self) -> None:
        self._harmless |= sys.modules.keys()

    def _exit(self) -> None:
        packages = {name.partition(".")[0] for name in sys.modules}
        if _needs_finalising(gc.get_objects()):  # those made since the libraries were frozen
            gc.unfreeze()  # or the finalisers would run too late, with their modules already emptied
        elif self.has_succeeded and packages <= self._harmless:
            sys.stdout.flush()
            os._exit(0)


def _needs_finalising(objects: list[Any]) -> bool:
    has_open_file = any(type(thing) is io.FileIO and not thing.closed for thing in objects)
    return has_open_file or any(hasattr(kind, "__del__") for kind in set(map(type, objects)) - FILE_LAYERS)
