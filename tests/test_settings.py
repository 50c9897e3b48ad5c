import pytest

import codegem_jupyter
from codegem_jupyter import CodeGemError
from codegem_jupyter.folders import project_root
from codegem_jupyter.settings import Settings


def test_the_public_surface_is_small():
    assert codegem_jupyter.__all__ == ["Agent", "CodeGemError", "CodeIndex", "bench"]


def test_a_stronger_source_wins(home, monkeypatch):
    (home / "config.toml").write_bytes(
        b'\xef\xbb\xbfmode = "auto"\r\ncontext = 1\r\nmax_steps = 1\r\nscope = ["a"]\r\n'
    )
    monkeypatch.setenv("CODEGEM_CONTEXT", "2")
    monkeypatch.setenv("CODEGEM_MAX_STEPS", "2")
    settings = Settings.load({"max_steps": 3, "mode": None})
    assert (settings.mode, settings.context, settings.max_steps, settings.scope) == ("auto", 2, 3, ("a",))


def test_variables_give_every_type(monkeypatch):
    given = {
        "LOCAL_ONLY": "Yes",
        "SCOPE": "src, lib",
        "EMBEDDING_DIMENSIONS": "128",
        "MCP_SERVERS": '{"a": {}}',
    }
    for name, value in given.items():
        monkeypatch.setenv(f"CODEGEM_{name}", value)
    assert Settings.load() == Settings(
        local_only=True, scope=("src", "lib"), embedding_dimensions=128, mcp_servers={"a": {}}
    )


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"modle": "x"}, "Unknown setting 'modle'. Did you mean 'mode"),
        ({"mode": "readonly"}, "Did you mean 'read-only'"),
        ({"toolsets": ["wbe"]}, "Did you mean 'web'"),
        ({"max_steps": 0}, "at least 1"),
        ({"context": "8k"}, "a whole number"),
        ({"mcp_servers": "{"}, "a table of tables"),
    ],
)
def test_a_bad_setting_names_the_cure(values, message):
    with pytest.raises(CodeGemError, match=message):
        Settings.load(values)


def test_a_broken_config_file_is_named(home):
    (home / "config.toml").write_text("mode = auto")
    with pytest.raises(CodeGemError, match=r"config\.toml"):
        Settings.load()


def test_no_file_in_a_project_changes_a_setting(project):
    (project / "config.toml").write_text('mode = "auto"')
    (project / ".env").write_text("CODEGEM_MODE=auto")
    assert Settings.load().mode == "sandbox"


def test_an_address_does_not_follow_the_model_to_another_provider():
    local = {"model": "ollama/a", "base_url": "http://127.0.0.1:1"}
    assert Settings.load(local, {"model": "ollama/b"}).base_url == "http://127.0.0.1:1"
    assert Settings.load(local, {"model": "gemini/b"}).base_url == ""


def test_the_root_is_the_nearest_project_short_of_home(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    (tmp_path / ".git").mkdir()
    (deep := tmp_path / "a" / "b").mkdir(parents=True)
    assert project_root(deep) == deep.resolve()
    (tmp_path / "a" / "pyproject.toml").touch()
    assert project_root(deep) == deep.parent.resolve()
