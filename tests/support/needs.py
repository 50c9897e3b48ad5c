"""What a test needs from the machine. A user's run skips without it; CI fails."""

import importlib.util
import os
import shutil
import sys
from pathlib import Path

import pytest

from codegem_jupyter.processes.sandbox.bubblewrap import Bubblewrap
from codegem_jupyter.processes.sandbox.selfcheck import availability


def missing(reason):
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


def need_program(*names):
    """The path of the first of these programs that is installed."""
    return next(filter(None, map(shutil.which, names)), None) or missing(f"{names[0]} is not on PATH")


def need_sandbox():
    """The usual one, in which commands can change the project."""
    if sys.platform != "linux":
        pytest.skip("the sandbox needs Linux")
    if (found := availability(Path.cwd())).back_end is not Bubblewrap:
        missing(f"install bubblewrap, and allow user namespaces ({found.faults})")


def need_module(name, extra):
    if importlib.util.find_spec(name) is None:
        missing(f"{name} is not installed: pip install '.[{extra}]'")


@pytest.fixture(scope="session")
def public_data():
    """A folder of public data sets that the project does not ship. Optional, in CI too."""
    return Path(os.environ.get("PUBLIC_DATA") or pytest.skip("PUBLIC_DATA names no folder of public data"))
