"""What a test needs from the machine. A user's run skips without it; CI fails."""

import importlib.util
import os
import shutil
from pathlib import Path

import pytest


def missing(reason):
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


def need_program(*names):
    """The path of the first of these programs that is installed."""
    return next(filter(None, map(shutil.which, names)), None) or missing(f"{names[0]} is not on PATH")


def need_module(name, extra):
    if importlib.util.find_spec(name) is None:
        missing(f"{name} is not installed: pip install '.[{extra}]'")


@pytest.fixture(scope="session")
def public_data():
    """A folder of public data sets that the project does not ship. Optional, in CI too."""
    return Path(os.environ.get("PUBLIC_DATA") or pytest.skip("PUBLIC_DATA names no folder of public data"))
