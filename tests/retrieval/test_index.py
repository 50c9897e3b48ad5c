"""The full-text tier, and the index's life on disk."""

import json
import os
import random
import shutil
import sqlite3
import subprocess
import sys
import threading
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest

from codegem_jupyter import CodeGemError
from codegem_jupyter.retrieval import CodeIndex, indexer, sources, store
from codegem_jupyter.settings import Settings

RETRY = "import time\n\nMAX_RETRIES = 3\n\n\ndef backoff(attempt):\n    time.sleep(2**attempt)\n"


def paths(index, query, **options):
    return [hit.path for hit in index.find(query, **options).hits]


def indexed(index):
    return [row.path for row in index.update()]


def notebook(*cells):
    return json.dumps({"nbformat": 4, "nbformat_minor": 5, "metadata": {}, "cells": cells})


def test_search_gives_each_files_strongest_chunk_as_a_frame(index, write):
    write({"net/retry.py": RETRY, "main.py": "backoff(1)\n", "other.py": "x = 1\n"})
    hits = index.search("where is the backoff computed?")
    assert list(hits.columns) == ["path", "cell", "start_line", "end_line", "symbol", "score", "excerpt"]
    assert list(hits.path) == ["net/retry.py", "main.py"]
    assert list(hits.loc[0, "start_line":"symbol"]) == [6, 7, "backoff"]
    assert hits.excerpt[0] == "def backoff(attempt):\n    time.sleep(2**attempt)"
    assert hits.attrs["coverage"].startswith("0 of 4 chunks embedded.")
    assert index.find("retries").hits[0].reference == "net/retry.py:1"
    assert len(index.search("backoff", limit=1)) == 1
    assert list(index.search("zebra").columns) == list(hits.columns)


def test_an_empty_project_has_no_hits(index):
    assert index.search("anything").empty
    assert list(index.build().columns) == ["path", "chunks", "embedded", "reused"]


def test_notebooks_are_searched_by_cell_without_their_pictures(index, write):
    picture = {"output_type": "display_data", "data": {"image/png": "iVBORw0K" * 25_000}, "metadata": {}}
    intro = f"# Sales\n![](data:image/png;base64,{'iVBORw0K' * 900})"
    cells = [
        {"id": "intro", "cell_type": "markdown", "source": intro},
        {"id": "plot", "cell_type": "code", "source": ["%time\n", "draw_histogram()"], "outputs": [picture]},
    ]
    write({"a.ipynb": notebook(*cells), "damaged.ipynb": "{histogram"})
    [hit] = index.find("histogram").hits
    assert (hit.reference, hit.excerpt) == ("a.ipynb [plot]:1", "%time\ndraw_histogram()")
    assert b"iVBORw0K" not in index.path.read_bytes()


def test_a_question_in_a_saved_notebook_does_not_find_itself(index, write):
    sources = [
        "%codegem search backoff",
        "# Ask\n%%codegem --out turn\nWhere is the\nbackoff?",
        "hits = %codegem search backoff\r\nshow(hits)",
    ]
    cells = [{"id": f"c{at}", "cell_type": "code", "source": source} for at, source in enumerate(sources)]
    write({"a.ipynb": notebook(*cells), "retry.py": RETRY})
    assert paths(index, "backoff") == ["retry.py"]
    [hit] = index.find("show").hits
    assert (hit.reference, hit.excerpt) == ("a.ipynb [c2]:2", "show(hits)")


def test_a_definition_and_a_files_name_beat_mere_mentions(index, write):
    write(
        {
            "uses.py": "def run():\n    return Ledger(Ledger.cookie, Ledger.cookie)\n",
            "books.py": "class Ledger:\n    '''" + "Keeps many accounts. " * 20 + "'''\n",
            "cookies.py": "def bake(jar):\n    return jar\n",
        }
    )
    assert paths(index, "Ledger")[0] == "books.py"
    assert paths(index, "cookie")[0] == "cookies.py"


@pytest.mark.parametrize(
    ("name", "word", "is_named"),
    [
        ("auth", "authentication", True),
        ("settings", "set", True),
        ("parsers", "parsing", False),
        ("rendering", "renders", True),
        ("io", "io", True),
        ("io", "ion", False),
        ("ion", "io", False),
    ],
)
def test_a_name_counts_abbreviated_or_inflected(index, write, name, word, is_named):
    write({f"z/{name}.py": "shared = 1", f"{name}/z.py": "shared = 1"})  # the same words, and so a tie
    assert paths(index, f"shared {word}")[0] == (f"z/{name}.py" if is_named else f"{name}/z.py")


def test_tests_and_prose_come_after_code_unless_asked_for(index, write):
    write(dict.fromkeys(["a/parse.md", "a/parse.test.js", "z/parse.js"], "parse the header"))
    assert paths(index, "parse header")[0] == "z/parse.js"
    assert paths(index, "test parse header")[0] == "a/parse.test.js"
    assert paths(index, "docs on parse header")[0] == "a/parse.md"


def test_other_scripts_are_searchable(index, write):
    write({"ja.py": "# 損失関数を計算する\n", "fr.py": "# données météo\n", "en.py": "x = 1\n"})
    assert paths(index, "損失") == ["ja.py"]
    assert paths(index, "meteo") == ["fr.py"]


def test_any_query_is_text(index, write):
    write({"retry.py": RETRY})
    pieces = [*"\"'()*^:-+{},\\%\0\n\ud800\u0301\u0e31²_", " AND ", " NOT ", "NEAR(", "path:", "x" * 900]
    rng = random.Random(0)
    for _ in range(200):
        noise = "".join(rng.choices(pieces, k=rng.randint(1, 8)))
        assert paths(index, f"backoff {noise}") == ["retry.py"]
        assert paths(index, f"?{noise}") in ([], ["retry.py"])


@pytest.mark.parametrize(("query", "limit"), [("", 1), (" \n", 1), (None, 1), ("a", 0), ("a", "3")])
def test_a_missing_query_or_a_bad_limit_is_explained(index, query, limit):
    with pytest.raises(CodeGemError, match="must be"):
        index.search(query, limit)


def test_what_is_skipped(index, write, project, tmp_path):
    skipped = """ignored.py data.csv data.json .env .hidden/a.py env/lib/a.py node_modules/a/a.js a.min.js
        a_pb2.py build/lib/a.py pnpm-lock.yaml secrets.yaml api_key.txt server.pem x.egg-info/SOURCES.txt"""
    write(dict.fromkeys(skipped.split(), "value = 1\n"))
    write({".gitignore": "ignored.py\n", "env/pyvenv.cfg": "", "words.txt": "word\n" * 20_000})
    write({"minified.js": "a=1;" * 9000, "made.go": "// Code generated by x. DO NOT EDIT.\nvar a = 1\n"})
    write({"binary.py": b"\0\1\2", "huge.py": "x = 1\n" * 200_000})
    kept = {
        "Makefile": "all:",
        "broken.py": "def f(:",
        "long.py": f"x = '{'ab ' * 90_000}'",
        "tokens.py": "x",
    }
    kept |= {"latin.py": b"# caf\xe9\n", "pkg/build/a.py": "x"}
    write(kept)
    (tmp_path / "outside.py").write_text("value = 2\n")
    (project / "link.py").symlink_to(tmp_path / "outside.py")
    (project / "linked").symlink_to(tmp_path)
    os.mkfifo(project / "pipe.py")
    assert indexed(index) == sorted(kept)


def test_line_endings_and_a_bom_change_nothing(index, write):
    write({"retry.py": RETRY})
    clean = index.find("backoff").hits
    for ending in ("\r\n", "\r"):
        write({"retry.py": "\ufeff" + RETRY.replace("\n", ending)})
        assert index.find("backoff").hits == clean


def test_scope_takes_files_and_folders_and_scopes_share_a_store(open_index, write, project):
    write(dict.fromkeys(["src/a.py", "src2/b.py", "lib/c.py", "lib/d.py"], "shared = 1\n"))
    narrow, whole = open_index(["src", project / "lib/c.py"]), open_index()
    assert len(paths(whole, "shared")) == 4
    assert sorted(paths(narrow, "shared")) == indexed(narrow) == ["lib/c.py", "src/a.py"]
    assert indexed(open_index("src2")) == ["src2/b.py"]
    assert paths(whole, "shared", under=project / "src") == ["src/a.py"]
    with pytest.raises(CodeGemError, match="Nothing there is indexed"):
        narrow.find("shared", under=project / "src2")


@pytest.mark.parametrize(("scope", "cause"), [("..", "outside"), ("srd", "no srd"), (".env", "secrets")])
def test_a_bad_scope_is_explained(open_index, write, scope, cause):
    write({".env": "A=1"})
    with pytest.raises(CodeGemError, match=cause):
        open_index([scope])


def test_a_bad_root_or_setting_is_explained(project):
    with pytest.raises(CodeGemError, match="not a folder"):
        CodeIndex(project / "nowhere")
    with pytest.raises(CodeGemError, match="embedding_dimensions"):
        CodeIndex(project, embedding_dimensions=300)


def test_results_follow_random_edits(index, write, project):
    rng, present = random.Random(1), {}
    for _ in range(60):
        name = f"f{rng.randrange(5)}.py"
        if name in present and rng.random() < 0.3:
            (project / name).unlink()
            del present[name]
        else:
            present[name] = "\n" * rng.randrange(3) + f"{rng.choice(['red', 'tan'])} = 1"
            write({name: present[name]})
        found = {hit.path: "\n" * (hit.start_line - 1) + hit.excerpt for hit in index.find("red").hits}
        assert found == {name: text for name, text in present.items() if "red" in text}


def test_an_excerpt_is_checked_even_where_timestamps_miss_a_change(index, write, monkeypatch):
    monkeypatch.setattr(sources, "stamp", lambda status: "coarse")
    write({"a.py": "rate = 1\n"})
    index.find("rate")
    write({"a.py": "rate = 2\n"})
    assert [hit.excerpt for hit in index.find("rate").hits] == ["rate = 2"]


@pytest.mark.parametrize("swapped", ["src", "src/a.py"])
@pytest.mark.parametrize(
    "stand_in",
    [os.symlink, lambda _, path: os.mkfifo(path), lambda *_: None],
    ids=["link", "pipe", "nothing"],
)
def test_a_file_that_is_swapped_during_a_search_is_not_shown(
    index, write, project, tmp_path, swapped, stand_in
):
    outside = tmp_path / "outside"

    def swap(_progress):
        if not outside.exists():
            (project / swapped).rename(outside)
            stand_in(outside, project / swapped)

    write({"src/a.py": "rate = 1\n"})
    assert paths(index, "rate", progress=swap) == []


@pytest.mark.parametrize("known_first", [True, False])
def test_secrets_reach_neither_results_nor_the_file(index, write, known_first):
    write({"db.py": "connect('zq9920wxyzk')\nconnect('pg://ann:hunter2hunter2@db')\n"})
    if not known_first:
        index.find("connect")
    write({".env": "DB_PASSWORD=zq9920wxyzk\n"})
    [hit] = index.find("connect").hits
    assert "[secret:DB_PASSWORD]" in hit.excerpt
    on_disk = b"".join(file.read_bytes() for file in index.path.parent.iterdir())
    assert b"9920wxyzk" not in on_disk
    assert b"hunter2" not in on_disk


def test_secrets_known_by_position_and_credentials_files_are_not_stored(index, write):
    write({"db.py": "connect(password='zq9920wxyzk')\n", "db.ini": "[connect]\npassword = sunshine\n"})
    write({"rclone.conf": "[connect]\nuser = ann\n"})
    assert sorted(paths(index, "connect")) == ["db.ini", "db.py"]
    on_disk = b"".join(file.read_bytes() for file in index.path.parent.iterdir())
    assert not any(part in on_disk for part in (b"9920wxyzk", b"sunshin"))


def test_a_secret_stored_by_a_kernel_that_did_not_know_it_is_masked(open_index, write, monkeypatch):
    knowing, unknowing = open_index(), open_index()
    monkeypatch.setenv("API_TOKEN", "zq9920wxyzk")
    knowing.find("connect")
    write({"db.py": "connect('zq9920wxyzk')"})
    with monkeypatch.context() as other_kernel:
        other_kernel.delenv("API_TOKEN")
        unknowing.find("connect")
    assert knowing.find("connect").hits[0].excerpt == "connect('[secret:API_TOKEN]')"


def test_the_index_is_private_and_outside_the_project(index, write, project, home):
    write({"a.py": "x = 1"})
    index.find("x")
    assert index.path.is_relative_to(home)
    assert index.path.parent.stat().st_mode & 0o077 == 0
    assert sorted(file.name for file in project.iterdir()) == ["a.py", "pyproject.toml"]


@pytest.mark.parametrize("is_open", [True, False])
@pytest.mark.parametrize(
    "damage",
    [
        lambda data: b"junk" * 999,
        lambda data: data[: len(data) // 3],
        lambda data: b"",
        lambda data: data.replace(b"2**attempt", b"3**attempt"),
        None,
    ],
    ids=["junk", "cut", "emptied", "altered", "deleted"],
)
def test_a_corrupt_index_is_rebuilt(index, write, damage, is_open):
    write({"retry.py": RETRY})
    before = index.find("backoff")
    if not is_open:
        index.close()
    index.path.write_bytes(damage(index.path.read_bytes())) if damage else index.path.unlink()
    assert index.find("backoff") == before


def test_a_newer_index_is_refused_untouched(index, write):
    index.path.parent.mkdir(parents=True)
    with closing(sqlite3.connect(index.path)) as db:
        db.execute(f"PRAGMA user_version = {store.VERSION + 1}")
    before = index.path.read_bytes()
    with pytest.raises(CodeGemError, match="Upgrade"):
        index.find("x")
    assert index.path.read_bytes() == before


def test_a_stored_index_of_version_1_keeps_its_vectors(open_index, write):
    write({"retry.py": RETRY})
    index = open_index(embedding_model="ollama/sample", embedding_dimensions=128)
    index.path.parent.mkdir(parents=True)
    shutil.copy(Path(__file__).with_name("index-v1.sqlite3"), index.path)
    assert index.build().to_dict("records") == [{"path": "retry.py", "chunks": 2, "embedded": 0, "reused": 2}]


@pytest.mark.parametrize("limit", ["MAX_CHUNKS", "MAX_BYTES"])
def test_past_a_limit_the_error_says_how_to_narrow_the_scope(open_index, write, monkeypatch, limit):
    monkeypatch.setattr(indexer, limit, 10)
    write({f"big/f{number}.py": "x = 1" for number in range(20)} | {"src/a.py": "x = 1"})
    for _ in range(2):
        with pytest.raises(CodeGemError, match=r"most files are in big.*Narrow the scope"):
            open_index().find("x")
    assert paths(open_index("src"), "x") == ["src/a.py"]


def test_a_large_index_scores_the_rarer_words(index, write, monkeypatch):
    monkeypatch.setattr(store, "MOST_ROWS_SCORED", 5)
    write({f"f{number}.py": "common" for number in range(9)} | {"z.py": "common rare"})
    assert paths(index, "common rare absent") == ["z.py"]
    assert len(paths(index, "common")) == 10


def test_reading_can_be_cancelled(index, write):
    write({f"f{number}.py": "x = 1" for number in range(5)})
    cancel = threading.Event()
    with pytest.raises(CancelledError):
        index.find("x", progress=lambda _: cancel.set(), cancel=cancel)
    assert len(paths(index, "x")) == 5


@pytest.mark.parametrize("is_shared", [True, False])
def test_a_search_that_waits_for_another_says_so_and_can_be_cancelled(index, open_index, write, is_shared):
    write({"a.py": "x = 1"})
    second, stages, cancel = index if is_shared else open_index(), [], threading.Event()

    def give_up(progress):
        stages.append(progress.label)
        cancel.set()

    def search_meanwhile(_progress):
        with ThreadPoolExecutor() as threads, pytest.raises(CancelledError):
            threads.submit(second.find, "x", progress=give_up, cancel=cancel).result()

    assert paths(index, "x", progress=search_meanwhile) == ["a.py"]
    assert stages == ["Waiting for another search"]
    assert paths(second, "x") == ["a.py"]


def test_processes_and_threads_share_an_index(index, write, project):
    write({f"f{number}.py": f"value = {number}\n" for number in range(40)})
    script = """if True:
        import pathlib, sys, codegem_jupyter
        index = codegem_jupyter.CodeIndex(embedding_model="none")
        for turn in range(15):
            pathlib.Path(f"{sys.argv[1]}.py").write_text(f"{sys.argv[1]} = {turn}")
            assert [hit.excerpt for hit in index.find(sys.argv[1]).hits] == [f"{sys.argv[1]} = {turn}"]
        assert not {"pandas", "torch", "httpx"} & sys.modules.keys()"""
    others = [subprocess.Popen([sys.executable, "-c", script, name]) for name in ("left", "right")]
    with ThreadPoolExecutor(2) as threads:
        while any(other.poll() is None for other in others):
            assert list(threads.map(lambda _: len(paths(index, "value", limit=50)), range(2))) == [40, 40]
    assert [other.returncode for other in others] == [0, 0]


def test_the_shared_index_lasts_while_its_settings_do(project):
    settings = Settings(embedding_model="none")
    first = CodeIndex.shared(project, settings)
    assert CodeIndex.shared(project, settings.updated({"mode": "auto"})) is first
    assert CodeIndex.shared(project, settings.updated({"embedding_dimensions": 128})) is not first
