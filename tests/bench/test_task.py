import shutil

import pytest
from support.own_task import PROMPT, write_all

from codegem_jupyter import CodeGemError
from codegem_jupyter.bench import task as tasks
from codegem_jupyter.bench.attempt import fresh_copy
from codegem_jupyter.bench.task import find_tasks, load_task

FAULTS = [
    ("task.toml", 'version = 3\nprompts = ["x"]\nnew = 1', "version 3. Upgrade"),
    ("task.toml", 'prompts = ["x"]', "version = 2"),
    ("task.toml", 'version = 1\nprompt = "x"', "Did you mean 'prompts'"),
    ("task.toml", 'version = 1\nprompts = "x"', "list of texts"),
    ("task.toml", 'version = 1\nprompts = [" "]', "list of texts"),
    ("task.toml", 'version = 1\nprompts = ["x"]\nreset_between_prompts = "no"', "true or false"),
    ("task.toml", "version = ", "TOML in UTF-8"),
]


@pytest.mark.parametrize(("name", "text", "message"), FAULTS)
def test_a_faulty_task_is_refused_with_the_cause(own_task, name, text, message):
    with pytest.raises(CodeGemError, match=message):
        load_task(write_all(own_task, {name: text}))


def test_a_task_needs_tests(own_task):
    shutil.rmtree(own_task / "project" / "tests")
    with pytest.raises(CodeGemError, match="no reference tests"):
        load_task(own_task)


def test_a_manifest_from_windows_reads_the_same(own_task):
    manifest = own_task / "task.toml"
    manifest.write_bytes(b"\xef\xbb\xbf" + manifest.read_bytes().replace(b"\n", b"\r\n"))
    assert load_task(own_task).prompts == (PROMPT,)


def test_a_folder_may_hold_several_tasks(own_task):
    shutil.copytree(own_task, own_task.with_name("again"))
    assert [task.name for task in find_tasks(str(own_task.parent))] == ["again", "double"]
    with pytest.raises(CodeGemError, match=r"has a task\.toml"):
        find_tasks(f"{own_task}/project")


def test_a_copy_keeps_scripts_runnable_and_holds_no_link_or_cache(own_task, tmp_path):
    write_all(own_task, {"project/run.sh": "true", "project/.git/HEAD": "", "project/__pycache__/a.pyc": ""})
    (own_task / "project/run.sh").chmod(0o755)
    (own_task / "project/data").symlink_to(write_all(tmp_path / "shared", {"a.csv": "1"}))
    with fresh_copy(load_task(own_task)) as project:
        assert {path.name for path in project.iterdir()} == {"data", "maths.py", "run.sh", "tests"}
        assert (project / "run.sh").stat().st_mode & 0o100
        assert (project / "data/a.csv").read_text() == "1"
        assert not (project / "data").is_symlink()
    assert not project.parent.exists()


def test_a_task_past_the_limit_is_refused(own_task):
    with (own_task / "project/big.bin").open("wb") as file:
        file.truncate(tasks.MOST_MEGABYTES * 2**20)
    with pytest.raises(CodeGemError, match="100 MB"):
        load_task(own_task)
