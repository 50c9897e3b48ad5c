"""A recurring notebook job in the real Jupyter Scheduler, with default settings and scripted replies."""

import json
import os
import subprocess
import sys

import httpx
import nbformat
import psutil
import pytest
from support.lab import QUIET_LAB, eventually, write_json
from support.needs import need_module, need_sandbox
from support.script import call

EVERY_FIVE_SECONDS = "* * * * * */5"


@pytest.fixture
def scheduler(project, tmp_path):
    need_module("jupyter_scheduler", "dev")
    need_sandbox()
    server = QUIET_LAB["ServerApp"] | {"jpserver_extensions": {"jupyter_lsp": False, "jupyterlab": False}}
    config = {"ServerApp": server, "BaseTaskRunner": {"poll_interval": 1}}
    write_json(tmp_path / "config/jupyter_server_config.json", config)
    env = {"JUPYTER_CONFIG_DIR": str(tmp_path / "config"), "JUPYTER_DATA_DIR": str(tmp_path / "data")}
    env |= {"JUPYTER_TOKEN": (token := os.urandom(16).hex())}
    command = [sys.executable, "-m", "jupyter_server"]
    with psutil.Popen(command, env=os.environ | env, stderr=subprocess.DEVNULL) as process:
        try:
            record = tmp_path / f"data/runtime/jpserver-{process.pid}.json"
            url = json.loads(eventually(lambda: record.exists() and record.read_text()))["url"]
            with httpx.Client(base_url=f"{url}scheduler", params={"token": token}, timeout=60) as client:
                yield client
        finally:
            for each in (*process.children(recursive=True), process):
                each.kill()


def test_each_run_computes_and_saves_without_auto(scheduler, project, recording, tmp_path):
    code = "import csv\ntotal = sum(int(row[0]) for row in csv.reader(open('units.csv')))\n"
    model = recording(
        {"Add up": [call("python", code=f"{code}open('total', 'w').write(str(total))"), "Saved"]}
    )
    sources = [f"%load_ext codegem_jupyter\n%config CodeGem.model = {model!r}", "%%codegem\nAdd up"]
    notebook = nbformat.v4.new_notebook(
        cells=[*map(nbformat.v4.new_code_cell, sources)],
        metadata={"kernelspec": {"name": "python3", "display_name": "Python 3"}},
    )
    nbformat.write(notebook, project / "daily.ipynb")
    (project / "units.csv").write_text("20\n22\n")
    job = {"name": "daily", "input_uri": "daily.ipynb", "runtime_environment_name": "python3"}
    job |= {"schedule": EVERY_FIVE_SECONDS, "output_formats": ["ipynb"], "package_input_folder": True}
    scheduler.post("/job_definitions", json=job).raise_for_status()

    def two_runs():
        jobs = scheduler.get("/jobs").json()["jobs"]
        ended = [job for job in jobs if job["status"] in ("COMPLETED", "FAILED")]
        return ended[1:] and ended

    for run in eventually(two_runs):
        assert run["status"] == "COMPLETED", run.get("status_message")
        assert (tmp_path / "data/scheduler_staging_area" / run["job_id"] / "total").read_text() == "42"
