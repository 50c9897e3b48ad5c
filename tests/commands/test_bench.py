import json

from codegem_jupyter.cli import main


def test_the_table_ends_with_each_models_score(project, own_task, fake_ollama, monkeypatch, capsys):
    monkeypatch.setenv("OLLAMA_HOST", fake_ollama.root)
    fake_ollama.play("It works.")
    command = ["bench", "--model", "scripted", "--model", "ollama/gemma4:e4b", "--task", str(own_task)]
    command += ["--results", "runs.jsonl"]
    assert main(command) == 0
    out, err = capsys.readouterr()
    assert [line.split()[3] for line in out.splitlines()] == ["passed", "True", "False"]
    assert "scripted: 1 of 1 run passed. Scripted replay, not a model's score." in err
    assert "ollama/gemma4:e4b: 0 of 1 run passed, 0% (95% interval 0% to 79%)" in err

    assert main([*command, "--json"]) == 0
    assert [row["passed"] for row in json.loads(capsys.readouterr().out)] == [True, False]
    assert len(fake_ollama.requests) == 1


def test_repeats_must_be_a_number(project, capsys):
    assert main(["bench", "--model", "scripted", "--repeats", "many"]) == 1
    assert "--repeats takes a whole number" in capsys.readouterr().err
