"""Ending the child without waiting for Python to unload its libraries."""

import atexit
import gc
import os
import sys

HOLD_FILES_IN_C = {"sqlite3", "dbm", "ctypes"}


class QuickExit:
    """Unloading pandas takes longer than most calls, so it is skipped where nothing can be lost.

    That is after threads and exit handlers have run, if the code has imported no further package,
    and left nothing that has a finaliser, such as a file.
    """

    def __init__(self) -> None:
        self.has_succeeded = False
        self._harmless = set(sys.stdlib_module_names) - HOLD_FILES_IN_C
        atexit.register(self._exit)  # the first to be registered runs last

    def note_libraries(self) -> None:
        self._harmless |= sys.modules.keys()

    def _exit(self) -> None:
        packages = {name.partition(".")[0] for name in sys.modules}
        kinds = set(map(type, gc.get_objects()))  # of the objects made since the libraries were frozen
        if any(hasattr(kind, "__del__") for kind in kinds):
            gc.unfreeze()  # or the finalisers would run too late, with their modules already emptied
        elif self.has_succeeded and packages <= self._harmless:
            sys.stdout.flush()
            os._exit(0)
