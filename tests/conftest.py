import os
from pathlib import Path

import pytest

from codegem_jupyter.retrieval.encoders.process import hub_timeout

os.environ.update(hub_timeout())
pytest.register_assert_rewrite("support")
pytest_plugins = [
    f"support.{module.stem}" for module in sorted(Path(__file__).parent.glob("support/[a-z]*.py"))
]

OUTSIDE_INFLUENCES = ("CODEGEM_", "GEMINI_", "GOOGLE_", "OLLAMA_", "OPENAI_", "LLAMACPP_", "JPY_")


@pytest.fixture(autouse=True)
def home(tmp_path_factory, monkeypatch):
    """Each test gets a data folder of its own, and none of the user's settings or keys."""
    for name in list(os.environ):
        if name.startswith(OUTSIDE_INFLUENCES):
            monkeypatch.delenv(name)
    folder = tmp_path_factory.mktemp("home")
    monkeypatch.setenv("CODEGEM_HOME", str(folder))
    return folder


@pytest.fixture
def project(tmp_path, monkeypatch):
    """An empty project, which is also the working directory."""
    root = tmp_path.resolve() / "project"
    root.mkdir()
    (root / "pyproject.toml").touch()
    monkeypatch.chdir(root)
    return root
