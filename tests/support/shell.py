"""A real IPython shell in the test's own process."""

import pytest


@pytest.fixture
def shell(tmp_path, monkeypatch):
    from IPython.core.interactiveshell import InteractiveShell
    from traitlets.config import Config

    monkeypatch.setenv("IPYTHONDIR", str(tmp_path / "ipython"))
    # A shell marks the whole process as IPython's, which must not outlast the test.
    monkeypatch.setattr(InteractiveShell, "init_sys_modules", lambda _: None)
    monkeypatch.setattr("builtins.__IPYTHON__", True, raising=False)
    return InteractiveShell(config=Config(HistoryManager={"enabled": False}))
