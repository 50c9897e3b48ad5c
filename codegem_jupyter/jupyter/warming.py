"""Loading an embedded model, and having it read the fixed prompt, while the user is still typing."""

import functools
import threading
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from IPython.core.interactiveshell import InteractiveShell

from codegem_jupyter.errors import CodeGemError
from codegem_jupyter.folders import project_root
from codegem_jupyter.jupyter.config import config_of
from codegem_jupyter.settings import Settings

if TYPE_CHECKING:
    from codegem_jupyter.agent.standby import Standby


def warm_soon(shell: InteractiveShell) -> None:
    """Returns at once. With any other kind of model, it imports next to nothing."""
    threading.Thread(target=_warm, args=(shell,), daemon=True).start()


def _warm(shell: InteractiveShell) -> None:
    from codegem_jupyter.models.choice import remembered_model

    with suppress(CodeGemError, OSError):  # the first prompt will say what is wrong
        settings, cwd = Settings.load(config_of(shell)), Path.cwd()
        settings = settings.updated({"model": settings.model or remembered_model(project_root(cwd))})
        if settings.provider == "embedded" or _standby.cache_info().currsize:
            _standby().keep_ready(settings, project_root(cwd), cwd)


@functools.cache
def _standby() -> "Standby":
    from codegem_jupyter.agent.standby import Standby

    return Standby()
