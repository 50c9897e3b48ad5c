import json
import os
import re
import subprocess
from pathlib import Path

import pytest
import yaml
from support.needs import need_program

from codegem_jupyter.models.providers import PROVIDERS
from codegem_jupyter.settings import Settings

REPOSITORY = Path(__file__).parents[2]
BINDER = REPOSITORY / "binder"


def compose_config(**variables):
    command = [need_program("docker-compose"), "-f", BINDER / "compose.yaml", "config"]
    return subprocess.run(command, env={"PATH": os.defpath, **variables}, capture_output=True, text=True)


@pytest.fixture(scope="module")
def config():
    return yaml.safe_load(compose_config(JUPYTER_TOKEN="a-token", MODEL="ai/gemma4:E2B").stdout)


def test_lab_is_on_loopback_and_needs_a_token(config):
    lab = config["services"]["lab"]
    assert [port["host_ip"] for port in lab["ports"]] == ["127.0.0.1"]
    assert lab["environment"]["JUPYTER_TOKEN"] == "a-token"
    for without in (compose_config(), compose_config(JUPYTER_TOKEN="")):
        assert (without.returncode, "JUPYTER_TOKEN" in without.stderr) == (1, True)


def test_codegem_is_pointed_at_the_model_that_compose_starts(config, monkeypatch):
    lab, model = config["services"]["lab"], config["models"]["gemma"]
    for name, value in lab["environment"].items():
        monkeypatch.setenv(name, value)
    settings = Settings.load()
    assert (settings.model, settings.context) == (f"docker/{model['model']}", model["context_size"])
    assert lab["models"]["gemma"]["endpoint_var"] in PROVIDERS["docker"].address_variables


def test_the_files_that_the_images_use_exist(config):
    steps = config["services"]["lab"]["build"]["dockerfile_inline"].splitlines()
    copied = [source for step in steps if step.startswith("COPY") for source in step.split()[1:-1]]
    texts = (BINDER / "postBuild").read_text() + (BINDER / "workspace.json").read_text()
    named = re.findall(r"(?:binder|notebooks)/[\w/-]+\.\w+", texts)
    assert copied
    assert named
    assert [name for name in (*copied, *named) if not (REPOSITORY / name).exists()] == []


def test_the_workspace_opens_the_extensions_side_bar():
    layout = json.loads((BINDER / "workspace.json").read_text())["data"]["layout-restorer:data"]
    assert f"'{layout['right']['current']}'" in (REPOSITORY / "labextension/src/sidebar.ts").read_text()
