import pytest
from support.script import call

from codegem_jupyter import Agent, CodeGemError


@pytest.fixture
def skills(project, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(home := tmp_path / "user"))
    texts = {
        home / ".agents/skills/tidy": "\ufeff---\r\ndescription: Use when: tidying\r\n---\r\nSort it.",
        home / ".agents/skills/review": "---\ndescription: The home one\n---\nNever seen.",
        project
        / ".agents/skills/review": "---\ndescription: >\n Review code\nallowed-tools: Bash\n---\nBe kind.",
    }
    for folder, text in texts.items():
        folder.mkdir(parents=True)
        (folder / "SKILL.md").write_bytes(text.encode())
    (home / "diary").write_text("Private")
    (project / ".agents/skills/link").mkdir()
    (project / ".agents/skills/link/SKILL.md").symlink_to(home / "diary")


def test_only_names_and_descriptions_are_sent_and_the_rest_is_read_unasked(skills, fake_openai):
    fake_openai.play(call("read", path="~/.agents/skills/tidy/SKILL.md"), "Done")
    with Agent(**fake_openai.settings, mode="ask") as agent:
        assert "Sort it." in agent.run("Go").calls.result[0]
    system = fake_openai.requests[0]["messages"][0]["content"]
    assert ("- review: Review code" in system, "- tidy: Use when: tidying" in system) == (True, True)
    assert not any(text in system for text in ("Be kind", "Sort it", "home one", "Private"))


def test_a_skill_is_a_saved_prompt_that_grants_no_right(skills, fake_openai):
    fake_openai.play(call("bash", command="true"))
    with (
        Agent(**fake_openai.settings, mode="ask") as agent,
        pytest.raises(CodeGemError, match="needs approval"),
    ):
        agent.run("/review the last change")
    assert fake_openai.requests[0]["messages"][-1]["content"].endswith("Be kind.\n\nthe last change")
