import json
from dataclasses import asdict

import pytest
from support.file_tools import FileTools

from codegem_jupyter.tools.base import Risk


def risks(tools, path):
    arguments = {"path": path, "pattern": "x", "content": "x", "old": "x", "new": "y"}
    read, write, edit, search = (tool.access(arguments).risk for tool in tools.by_name.values())
    assert (search, edit) == (read, write)
    return read, write


INSIDE, GUARDED, OUTSIDE = (Risk.READ, Risk.WRITE), (Risk.READ, Risk.OTHER), (Risk.OTHER, Risk.OTHER)
PATHS = {
    "src/new.py": INSIDE,
    "../project/a.py": INSIDE,
    ".git/hooks/pre-commit": GUARDED,
    "src/.envrc": GUARDED,
    "hooks/pre-commit": GUARDED,
    "src/agents.md": GUARDED,
    "GEMINI.md": GUARDED,
    "rules.md": GUARDED,
    "../project2/a.py": OUTSIDE,
    "away/a.py": OUTSIDE,
    "away/../a.py": OUTSIDE,
    "dangling": OUTSIDE,
    "~/a.py": OUTSIDE,
}


def test_paths_are_resolved_and_then_judged(file_tools, project):
    (project.parent / "other").mkdir()
    (project / "away").symlink_to(project.parent / "other")
    (project / "dangling").symlink_to(project.parent / "nothing")
    (project / "hooks").symlink_to(".git/hooks")
    (project / "GEMINI.md").symlink_to("rules.md")
    assert {path: risks(file_tools, path) for path in PATHS} == PATHS


async def test_hidden_files_of_the_home_folder_are_outside(project, monkeypatch):
    monkeypatch.setenv("HOME", str(project))
    (project / ".ssh").mkdir()
    (project / ".ssh/id").write_text("private")
    tools = FileTools(project)
    assert (risks(tools, ".ssh/id"), risks(tools, "notes.txt")) == (OUTSIDE, INSIDE)
    for path in ("", ".*", ".s*/*"):
        assert (await tools.search("private", path)).text.startswith("No match")


async def test_codegems_own_folder_is_outside_even_within_the_project(project, monkeypatch):
    monkeypatch.setenv("CODEGEM_HOME", str(project / "state"))
    tools = FileTools(project)
    await tools.write("a", "needle")
    assert risks(tools, "state/config.toml") == OUTSIDE
    assert (await tools.search("needle")).text == "a:1: needle"


def test_approval_shows_the_real_path_and_the_whole_change(file_tools, project):
    (project / "link").symlink_to(target := project.parent / "x")
    edit = file_tools.by_name["edit"].access({"path": "link", "old": "a", "new": "b", "all": True})
    write = file_tools.by_name["write"].access({"path": "link", "content": "c" * 50_000})
    assert edit.detail == f"Edit {target}\nreplacing every occurrence of:\na\nwith:\nb"
    assert write.detail == f"Write {target}\nwith this content:\n{'c' * 50_000}"


async def test_relative_paths_start_in_the_turns_directory(file_tools, project):
    (project / "sub").mkdir()
    (project / "top").write_text("needle")
    file_tools.begin_turn(cwd=project / "sub")
    await file_tools.write("low", "needle")
    assert (await file_tools.search("needle")).text == "../top:1: needle\nlow:1: needle"


@pytest.mark.parametrize("name", ["read", "write", "edit", "search"])
def test_examples_and_aliases_name_real_arguments(file_tools, name):
    tool = file_tools.by_name[name]
    properties = set(tool.spec.parameters["properties"])
    assert set(tool.spec.parameters["required"]) <= set(tool.example) <= properties
    assert set(tool.aliases.values()) <= properties
    assert not properties & set(tool.aliases)


def test_the_specs_leave_room_for_the_rest_of_the_prompt(file_tools):
    assert sum(len(json.dumps(asdict(tool.spec))) for tool in file_tools.by_name.values()) <= 1_750
