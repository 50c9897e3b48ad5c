"""What the model is told: instructions, variables, attachments, and never secrets."""

import base64
import io
import json
from dataclasses import dataclass, field

import pandas as pd
import pytest
from support.script import call

from codegem_jupyter import Agent, CodeGemError
from codegem_jupyter.agent.context.attachments import gather
from codegem_jupyter.agent.prompt import Host
from codegem_jupyter.settings import Settings
from codegem_jupyter.workspace.context import TurnContext


@dataclass
class Names:
    values: dict
    cells: list = field(default_factory=list)

    def variables(self):
        return self.values

    def recent_cells(self):
        return self.cells

    history = recent_cells


@pytest.fixture
def ask(project, fake_openai):
    """Sends a prompt, and returns the newest message that the server got."""
    agents = {}

    def ask(prompt, images=(), **settings):
        agent = agents.setdefault("only", Agent(**fake_openai.settings, host=Host(ask.names), **settings))
        fake_openai.play("Done")
        agent.run(prompt, images)
        return fake_openai.requests[-1]["messages"][-1]["content"]

    ask.names = Names({"sales": pd.DataFrame({"region": ["Kamchatka"], "units": [48213]})})
    yield ask
    agents["only"].close()


def system_of(server):
    return server.requests[-1]["messages"][0]["content"]


def test_instructions_come_from_the_ancestors_but_not_through_a_link_outside(
    project, ask, fake_openai, monkeypatch
):
    (project / "AGENTS.md").write_bytes(b"\xef\xbb\xbfOuter rule\r\n")
    (project.parent / "private").write_text("Private text")
    (project / "GEMINI.md").symlink_to(project.parent / "private")
    (project / "sub").mkdir()
    (project / "sub" / "GEMINI.md").write_text("Inner rule")
    monkeypatch.chdir(project / "sub")
    ask("Hi", instructions="Own rule")
    system = system_of(fake_openai)
    assert system.index("Own rule") < system.index(":\nOuter rule\n") < system.index("Inner rule")
    assert "Private text" not in system


def test_an_oversized_instruction_file_is_refused(project, ask):
    (project / "AGENTS.md").write_text("x" * 33_000)
    with pytest.raises(CodeGemError, match="over 32 KB"):
        ask("Hi")


def test_edited_instructions_travel_in_the_newest_message_once(project, ask, fake_openai):
    ask("One")
    before = system_of(fake_openai)
    (project / "AGENTS.md").write_text("New rule")
    assert "New rule" in ask("Two")
    assert ask("Three") == "Three"
    assert system_of(fake_openai) == before


def test_variables_are_described_without_values_and_only_when_they_change(ask):
    ask.names.cells.append("sales = load()")
    first = ask("One")
    assert all(word in first for word in ("sales", "region", "DataFrame", "sales = load()"))
    assert not any(value in first for value in ("Kamchatka", "48213"))
    assert ask("Two") == "Two"
    ask.names.values = {"total": 7}
    third = ask("Three")
    assert "total: int" in third
    assert "gone (deleted, or lost in a restart): sales" in third


def test_a_thousand_variables_make_a_bounded_summary(ask):
    ask.names.values |= {f"variable_{n}": [n] for n in range(1000)}
    told = ask("What is in sales?")
    assert len(told) < 4000
    assert "region" in told


def test_mentions_attach_variables_and_files_and_leave_other_words(project, ask):
    (project / "my notes.txt").write_text("From the notes")
    (project / "a.py").write_text("from_the_module = 1")
    prompt = 'See @sales.units, @"my notes.txt" and @a.py. Mail me@sales or use @property @' + "x" * 5000
    told = ask(prompt)
    assert all(text in told for text in ("Kamchatka", "From the notes", "from_the_module"))
    assert 'See sales.units, "my notes.txt" and a.py. Mail me@sales or use @property @xxx' in told


def test_share_values_off_closes_mentions_and_python(ask, fake_openai):
    fake_openai.play(call("python", code="print(sales)"))
    ask("Show @sales", share_values=False, mode="auto")
    assert "Kamchatka" not in json.dumps(fake_openai.requests)


def png():
    from PIL import Image

    Image.new("RGB", (4, 4), "red").save(data := io.BytesIO(), "PNG")
    return data.getvalue()


@pytest.mark.parametrize(("prompt", "images"), [("See @a.png", []), ("See", ["a.png"])])
def test_images_reach_a_model_with_vision(project, ask, prompt, images):
    (project / "a.png").write_bytes(png())
    assert base64.b64encode(png()).decode() in json.dumps(ask(prompt, images))


@pytest.mark.parametrize(
    ("name", "message"),
    [("a.png", "cannot see images"), ("pyproject.toml", "not an image"), ("b.png", "b.png")],
)
def test_an_image_that_cannot_be_sent_is_a_clear_error(project, ask, fake_openai, name, message):
    (project / "a.png").write_bytes(png())
    fake_openai.vision = False
    with pytest.raises(CodeGemError, match=message):
        ask("See", [name])
    assert not fake_openai.requests


def test_secrets_reach_neither_the_model_nor_the_data_folder(project, home, ask, fake_openai, monkeypatch):
    monkeypatch.setenv("GEMINI_API_KEY", "dummy-7431")
    (project / ".env").write_text("DB_PASSWORD=dummy-9920\n")
    (project / "AGENTS.md").write_text("Log in with dummy-9920")
    ask.names.values["key"] = "dummy-7431"
    ask.names.cells.append("connect('dummy-9920')")
    fake_openai.play(
        call("bash", command="env; cat .env"), call("python", code="key"), call("read", path=".env")
    )
    ask("Is @key the same as dummy-9920?", mode="auto")
    everything = json.dumps(fake_openai.requests) + "".join(
        path.read_text("latin-1") for path in home.rglob("*") if path.is_file() and "undo" not in path.parts
    )
    assert "[secret:DB_PASSWORD]" in everything
    assert "dummy-" not in everything


@pytest.mark.parametrize("is_recent", [True, False])
def test_keys_typed_in_a_cell_reach_neither_the_model_nor_the_log(home, ask, fake_openai, is_recent):
    values = {"api_key": "zq9920wxyzk-1", "password": "sunshine", "gemini": "AIza" + "Zq9920wxyzk" * 4}
    ask.names.values |= values | {"config": {"db_password": "zq9920wxyzk-2"}}
    if is_recent:
        ask.names.cells += [f"{name} = {value!r}" for name, value in values.items()]
    fake_openai.play(call("python", code="print('Got', api_key, gemini, *config.values()); print(password)"))
    ask("Check @api_key, @password, @gemini and @config", mode="auto")
    everything = json.dumps(fake_openai.requests) + "".join(
        path.read_text("latin-1") for path in home.rglob("*") if path.is_file()
    )
    assert "Got [secret:" in everything
    assert not any(part in everything for part in ("9920wxyzk", "sunshine"))


@pytest.mark.parametrize(
    "prompt", ["比较@sales和@memo.txt的内容", "@sales.unitsと@memo.txtを比べて", "@销售额和@备忘.txt的内容"]
)
def test_mentions_need_no_spaces_in_languages_that_have_none(project, ask, prompt):
    for name in ("memo.txt", "备忘.txt"):
        (project / name).write_text("From the memo")
    ask.names.values |= {"销售": 1, "销售额": ["Kamchatka"], "memo": 1}
    told = ask(prompt)
    assert all(text in told for text in ("Kamchatka", "From the memo", prompt.replace("@", "")))


async def test_a_mistyped_mention_is_listed(project):
    context = TurnContext(project, project, Settings(), Names({"df": 1}))
    attached = await gather("比较@df和@dff的内容, @dg. and me@df", [], context)
    assert (attached.variables, attached.unknown) == (["df"], ["dff", "dg"])
