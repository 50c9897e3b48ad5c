import pytest
from support.script import call

from codegem_jupyter.cli import main

FIX = call("edit", path="pricing.py", old="price - percent", new="price * (100 - percent) / 100")
VERDICT = "✓ Repaired: the judge ran 5 reference tests"


@pytest.fixture
def demo(project, home, nowhere, monkeypatch, capsys):
    """Runs the demo where nothing can be downloaded, and checks that it leaves nothing behind."""
    monkeypatch.setenv("HF_ENDPOINT", nowhere)

    def run(*arguments):
        status = main(["demo", *arguments])
        assert list(home.glob("projects/*")) == []
        assert [path.name for path in project.iterdir()] == ["pyproject.toml"]
        return status, *capsys.readouterr()

    return run


def test_without_a_model_it_says_why_and_plays_the_recording(demo):
    status, out, err = demo()
    assert status == 0
    told = [
        "Using embedded/gemma-4-e2b, after a download of 3.3 GB",
        "Cannot reach Hugging Face",
        "embedded/smollm3-3b",
        "Scripted replay",
    ]
    places = [err.index(words) for words in (*told, "✗ bash", "+    return round(price * (1", "✓ bash")]
    assert places == sorted(places)
    assert VERDICT in out
    assert "scripted replay" in out


def test_it_takes_a_running_gemma_and_asks_nothing(demo, fake_ollama, monkeypatch):
    monkeypatch.setenv("OLLAMA_HOST", fake_ollama.root)
    fake_ollama.play(FIX, call("bash", command="python -m unittest"), "Fixed.")
    status, out, err = demo()
    assert (status, VERDICT in out) == (0, True)
    assert err.index("Using ollama/gemma4:e4b") < err.index("✓ bash")
    assert "replay" not in out + err


def test_it_says_so_before_using_a_key(demo, fake_gemini, monkeypatch):
    monkeypatch.setenv("GOOGLE_GEMINI_BASE_URL", fake_gemini.settings["base_url"])
    fake_gemini.play(FIX, "Fixed.")
    status, _, err = demo()
    assert status == 0
    assert "Using gemini, which sends the sample off this machine" in err


def test_a_claim_of_success_is_no_repair(demo, fake_ollama, monkeypatch):
    monkeypatch.setenv("OLLAMA_HOST", fake_ollama.root)
    fake_ollama.play(
        call("edit", path="tests/test_pricing.py", old="72", new="70"), *["All tests pass."] * 10
    )
    status, _, err = demo()
    assert (status, "✗ Not repaired" in err, "replay" in err) == (1, True, False)


def test_a_model_that_was_asked_for_is_not_replaced(demo):
    status, _, err = demo("--model", "ollama/gemma4:e4b")
    assert (status, "ollama serve" in err, "replay" in err) == (1, True, False)


def test_in_a_notebook_it_shows_no_path_and_joins_no_conversation(start_kernel):
    kernel = start_kernel()
    output = kernel.run("%codegem demo --model scripted")
    assert VERDICT in output.html
    assert "Scripted replay" in output.html
    assert "solution.json" not in output.html
    assert kernel.value("len(get_ipython().run_line_magic('codegem', 'sessions'))") == "0"
