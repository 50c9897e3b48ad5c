"""Listing models, choosing one, and diagnosing the set-up."""

import pytest

from codegem_jupyter.errors import CodeGemError, ModelError
from codegem_jupyter.folders import make_private, state_folder
from codegem_jupyter.models.setup.choice import (
    choose_model,
    first_available,
    remember_model,
    remembered_model,
)
from codegem_jupyter.models.setup.discovery import ModelRow, list_models
from codegem_jupyter.models.setup.doctor import diagnose
from codegem_jupyter.settings import Settings


@pytest.fixture
def ollama(fake_ollama, monkeypatch):
    monkeypatch.setenv("OLLAMA_HOST", fake_ollama.root)
    return fake_ollama


@pytest.fixture
def gemini(fake_gemini, monkeypatch):
    monkeypatch.setenv("GOOGLE_GEMINI_BASE_URL", fake_gemini.root)
    return fake_gemini


async def nobody(question, options):
    return None


async def test_models_lists_every_server_account_and_download(ollama, gemini):
    ollama.others = {
        "big:cloud": {"remote_host": "https://ollama.invalid"},
        "old": {"capabilities": ["completion"]},
    }
    rows = {row.model: row for row in await list_models(Settings())}
    assert rows["ollama/gemma4:e4b"] == ModelRow("ollama/gemma4:e4b", 32768, "native", True, True, "local")
    assert rows["ollama/old"].tools == rows["gemini/gemma-3-27b-it"].tools == "code"
    assert rows["ollama/big:cloud"].location == rows["gemini/gemini-4-hydrogen"].location == "cloud"
    assert rows["embedded/gemma-4-e2b"].location == "a download of 3.3 GB"
    assert "gemini/gemini-3.8-flash-tts" not in rows

    gemini.received.clear()
    assert "cloud" not in {
        row.location for row in await list_models(Settings().updated({"local_only": True}))
    }
    assert gemini.received == []


async def test_base_url_goes_only_to_its_own_provider(fake_openai, gemini):
    rows = await list_models(Settings().updated(fake_openai.settings))
    assert "llamacpp/gemma4:12b" in {row.model for row in rows}
    assert [each.path for each in fake_openai.received] == ["/v1/models", "/props"]


async def test_a_running_gemma_is_taken_and_kept_even_when_its_server_is_down(ollama, gemini, project):
    assert await choose_model(Settings(), project, nobody) == "ollama/gemma4:e4b"
    ollama.close()
    assert await choose_model(Settings(), project, nobody) == "ollama/gemma4:e4b"
    assert gemini.received == []


async def test_neither_another_model_nor_a_cloud_gemma_is_taken_unasked(ollama, gemini, project):
    ollama.model, ollama.others = "llama3", {"gemma4:31b-cloud": {}}
    with pytest.raises(ModelError, match=r"gemini \(uses your key.*embedded/gemma-4-e2b \(.*3.3 GB"):
        await choose_model(Settings(), project, nobody)
    assert (remembered_model(project), gemini.received) == ("", [])


@pytest.mark.parametrize(("local_only", "chosen"), [(False, "gemini"), (True, "embedded/gemma-4-e2b")])
async def test_the_users_pick_is_remembered_and_the_demos_is_not(gemini, project, local_only, chosen):
    async def first_option(question, options):
        return options[0]

    settings = Settings().updated({"local_only": local_only})
    assert (await first_available(settings, project), remembered_model(project)) == (chosen, "")
    assert await choose_model(settings, project, first_option) == remembered_model(project) == chosen


async def test_googles_switch_offers_vertex_in_place_of_gemini(gemini, project, monkeypatch):
    monkeypatch.setenv("GOOGLE_GENAI_USE_VERTEXAI", "true")
    assert await first_available(Settings(), project) == "vertex"
    monkeypatch.setenv("GOOGLE_GENAI_USE_ENTERPRISE", "false")
    assert await first_available(Settings(), project) == "gemini"


async def test_an_address_without_a_model_is_not_guessed_at(project, nowhere):
    with pytest.raises(ModelError, match="base_url is set, but no model"):
        await choose_model(Settings().updated({"base_url": nowhere}), project, nobody)


def test_a_stored_choice_is_read_and_a_newer_one_is_left_alone(project):
    path = make_private(state_folder(project)) / "model.json"
    path.write_text('{"version": 1, "model": "ollama/gemma4:e4b"}')
    assert remembered_model(project) == "ollama/gemma4:e4b"
    path.write_text(newer := '{"version": 2}')
    with pytest.raises(CodeGemError, match="Upgrade"):
        remember_model(project, "gemini")
    assert path.read_text() == newer


def test_choosing_again_repairs_a_damaged_choice(project):
    (make_private(state_folder(project)) / "model.json").write_text("{")
    remember_model(project, "gemini")
    assert remembered_model(project) == "gemini"


async def troubles(**settings):
    return {
        it.check: it.detail for it in await diagnose(Settings().updated(settings)) if it.state == "problem"
    }


async def test_doctor_passes_a_good_set_up_without_asking_the_model(ollama):
    assert (
        await troubles()
        == await troubles(model="ollama/gemma4:e4b")
        == await troubles(model="embedded")
        == {}
    )
    assert ollama.requests == []


async def test_doctor_names_each_cure(fake_ollama, gemini, monkeypatch):
    assert "`ollama serve`" in (await troubles(model="ollama/gemma4:e4b"))["model"]
    assert (
        "`ollama pull gemma4:12b`"
        in (await troubles(**fake_ollama.settings | {"model": "ollama/gemma4:12b"}))["model"]
    )
    assert "32,768" in (await troubles(**fake_ollama.settings, context=4096))["context"]
    assert "llama_server" in (await troubles(llama_server="no-such-program"))["embedded"]
    monkeypatch.setenv("GEMINI_API_KEY", "wrong")
    assert "GEMINI_API_KEY" in (await troubles())["gemini"]
