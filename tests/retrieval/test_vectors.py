"""How vectors are made, kept and used, with a stand-in for the encoder."""

import random
import threading
from concurrent.futures import CancelledError

import psutil
import pytest
from support.fake_server import closed_port
from support.lab import eventually

from codegem_jupyter import CodeGemError
from codegem_jupyter.retrieval import embedder, semantic
from codegem_jupyter.retrieval.encoders import process

CAR = "def drive(car):\n    return car.go()\n"
CAKE = "def bake(cake):\n    return cake.rise()\n"


def functions(count, word="step"):
    return "".join(f"def {word}_{number}():\n    return {number}\n\n" for number in range(count))


def embedded(index):
    return sum(row.embedded for row in index.update())


@pytest.fixture
def one_at_a_time(monkeypatch):
    monkeypatch.setattr(embedder, "BATCH_CHARS", (1, 1))


def test_vectors_find_what_words_miss(open_hybrid, index, write):
    write({"a.py": CAKE, "b.py": CAR})
    assert index.find("automobile").hits == []
    hybrid = open_hybrid()
    assert hybrid.build().values.tolist() == [["a.py", 1, 1, 0], ["b.py", 1, 1, 0]]
    results = hybrid.find("automobile")
    assert (results.hits[0].path, str(results.coverage)) == ("b.py", "2 of 2 chunks embedded.")
    assert open_hybrid().build().values.tolist() == [["a.py", 1, 0, 1], ["b.py", 1, 0, 1]]


def test_only_new_text_is_embedded(open_hybrid, write, project):
    index = open_hybrid()
    write({"a.py": "import os\n" + functions(30) + CAR})
    assert embedded(index) == 32
    write({"a.py": "import sys\nimport os\n" + functions(30) + CAR})
    assert embedded(index) == 1
    (project / "a.py").unlink()
    assert embedded(index) == 0
    write({"pkg/b.py": functions(30), "c.py": CAR.replace("    ", "\t")})
    assert embedded(index) == 0


def test_each_model_and_length_has_vectors_of_its_own(open_hybrid, write):
    write({"a.py": CAR})
    choices = [{}, {"embedding_model": "other"}, {"embedding_dimensions": 128}, {"embedding_dimensions": 768}]
    assert [embedded(open_hybrid(**choice)) for choice in choices * 2] == [1, 1, 1, 1, 0, 0, 0, 0]
    assert [len(open_hybrid(**choice).find("vehicle").hits) for choice in choices] == [1, 1, 1, 1]


def test_gemma_gets_its_prefixes_and_no_secret(open_hybrid, write, encoder, monkeypatch):
    monkeypatch.setenv("SERVICE_TOKEN", "dummy-7431")
    write({"a.py": "def log_in():\n    send('dummy-7431')\n"})
    index = open_hybrid(embedding_model="embeddinggemma-2")
    index.update()
    index.find("sign {on}")
    assert encoder.texts == [
        "title: log_in | text: def log_in():\nsend('[secret:SERVICE_TOKEN]')",
        "task: code retrieval | query: sign {on}",
    ]


@pytest.mark.usefixtures("one_at_a_time")
def test_an_interrupted_build_resumes(open_hybrid, write, encoder):
    def stall_after_five(_texts):
        if len(encoder.texts) == 5:
            cancel.set()
            resume.wait()

    write({"a.py": functions(20)})
    cancel, resume = threading.Event(), threading.Event()
    encoder.before_reply = stall_after_five
    with open_hybrid() as index, pytest.raises(CancelledError):
        index.update(cancel=cancel)
    resume.set()
    steps = []
    [row] = open_hybrid().update(steps.append)
    assert (row.embedded, row.reused) == (15, 5)
    assert (steps[-1].label, steps[-1].done, steps[-1].total) == ("Embedding chunks", 15, 15)


@pytest.mark.usefixtures("one_at_a_time")
def test_a_search_answers_at_once_and_vectors_follow_likely_hits_first(open_hybrid, write, encoder):
    write({f"f{number}.py": f"filler = {number}" for number in range(20)} | {"m.py": CAR})
    go = threading.Event()
    encoder.before_reply = lambda _: go.wait()
    index = open_hybrid()
    assert str(index.find("drive", fill=False).coverage).endswith("The `index` command embeds the rest.")
    results = index.find("drive")
    assert results.hits[0].path == "m.py"
    assert (results.coverage.embedded, results.coverage.chunks) == (0, 21)
    assert results.coverage.note == "Searching by words alone. The rest are being embedded."
    go.set()
    eventually(lambda: index.coverage().embedded == 21)
    assert encoder.texts[0].startswith("def drive")


def test_a_file_without_vectors_keeps_the_place_that_its_words_earn(open_hybrid, index, write):
    rng = random.Random(0)
    write(
        {f"f{n}.py": "wheel " * (n + 1) + "axle " * (12 - n) + "car " * rng.randrange(4) for n in range(12)}
    )
    write({f"other{n}.py": f"other = {n}" for n in range(30)})
    by_words = [hit.path for hit in index.find("wheel vehicle", 12).hits]
    done = rng.sample(by_words[1:], 6)
    open_hybrid(scope=done + [f"other{n}.py" for n in range(30)]).update()
    mixed = [hit.path for hit in open_hybrid().find("wheel vehicle", 12, fill=False).hits]
    assert mixed != by_words
    assert [path if path not in done else None for path in mixed] == [
        path if path not in done else None for path in by_words
    ]


@pytest.mark.usefixtures("one_at_a_time")
def test_two_kernels_divide_the_work(open_hybrid, write, encoder):
    write({f"f{number}.py": f"value = {number}" for number in range(60)})
    first, second = open_hybrid(), open_hybrid()
    first.find("nothing")
    second.update()
    assert first.coverage().embedded == 60
    assert len(encoder.texts) < 80


def test_a_build_takes_in_what_a_search_reads_meanwhile(open_hybrid, index, write):
    def edit_once(progress):
        if progress.label == "Embedding chunks" and not index.find("cake").hits:
            write({"a.py": CAKE + CAR})
            index.find("cake")

    write({"a.py": CAR})
    [row] = open_hybrid().update(edit_once)
    assert (row.chunks, row.embedded) == (2, 2)


def test_vectors_long_unused_are_dropped(open_hybrid, write, monkeypatch):
    monkeypatch.setattr(semantic, "SPARE_VECTORS", 1)
    counts = []
    for version in (1, 2, 3, 2, 1):
        write({"a.py": f"version = {version}"})
        counts.append(embedded(open_hybrid()))
    assert counts == [1, 1, 1, 0, 1]


@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        ((404, {"error": "no such model"}), "404.*no such model"),
        ((200, {"data": []}), "no usable vectors"),
        ((200, "<html>"), "no usable vectors"),
        ((200, {"data": [{"index": 0, "embedding": [0, 0]}]}), "no usable vectors"),
        ((200, {"data": [{"index": 0, "embedding": [float("nan")]}]}), "no usable vectors"),
    ],
)
def test_a_failing_encoder_fails_a_build_and_stores_nothing(open_hybrid, write, encoder, reply, cause):
    write({"a.py": CAR})
    index, encoder.reply = open_hybrid(), reply
    with pytest.raises(CodeGemError, match=cause):
        index.update()
    encoder.reply = None
    assert embedded(index) == 1


def test_a_search_outlives_its_encoder_and_says_so(open_hybrid, write, encoder):
    write({"a.py": CAR})
    index = open_hybrid()
    index.update()
    encoder.reply = (500, "out of memory")
    results = index.find("drive")
    assert results.hits[0].path == "a.py"
    assert "words alone" in results.coverage.note
    assert "out of memory" in results.coverage.note
    encoder.reply = None
    eventually(lambda: index.find("vehicle").hits)


def test_a_server_that_is_down_is_named(open_hybrid, write):
    write({"a.py": CAR})
    with closed_port() as url, pytest.raises(CodeGemError, match=f"{url[7:]} does not answer"):
        open_hybrid(embedding_url=url).update()


@pytest.mark.parametrize("model", ["any", "ollama/any"])
def test_a_remote_encoder_is_refused_before_any_contact(open_index, model):
    with pytest.raises(CodeGemError, match=r"at encoder\.invalid is not on this machine"):
        open_index(embedding_model=model, embedding_url="https://ann:pw@encoder.invalid/v1")


def test_a_remote_ollama_host_is_refused_too(open_index, monkeypatch):
    monkeypatch.setenv("OLLAMA_HOST", "encoder.invalid")
    with pytest.raises(CodeGemError, match="not on this machine"):
        open_index(embedding_model="ollama/any")


@pytest.mark.parametrize(("model", "shown"), [("big:cloud", {}), ("alias", {"remote_host": "elsewhere"})])
def test_a_model_that_ollama_relays_is_refused(open_hybrid, write, encoder, model, shown):
    write({"a.py": CAR})
    sent, encoder.reply = [], (200, shown)
    encoder.before_reply = sent.extend
    with pytest.raises(CodeGemError, match="cloud"):
        open_hybrid(embedding_model=f"ollama/{model}").update()
    assert sent == []


def test_without_the_extra_words_still_work(open_index, write, monkeypatch):
    monkeypatch.setattr(process, "find_spec", lambda name: None)
    write({"a.py": CAR})
    index = open_index(embedding_model="google/embeddinggemma-2")
    results = index.find("drive")
    assert results.hits[0].path == "a.py"
    assert "[semantic]" in results.coverage.note
    with pytest.raises(CodeGemError, match=r"\[semantic\]"):
        index.build()


def test_a_search_never_downloads(open_index, write, monkeypatch):
    monkeypatch.setattr(process, "find_spec", lambda name: True)
    write({"a.py": CAR})
    others = psutil.Process().children()
    note = open_index(embedding_model="nobody/not-cached").find("drive").coverage.note
    assert "The `index` command downloads nobody/not-cached" in note
    assert set(psutil.Process().children()) <= set(others)
