"""Real JupyterLab on loopback, driven through Chromium.

Playwright's sync API holds the thread's event loop, so a module that uses `lab` has no async tests.
"""

import json
import os
import secrets
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import pytest

from codegem_jupyter.models.providers import PROVIDERS
from codegem_jupyter.secrets import KEY_VARIABLES
from support.needs import need_module, need_program

PATIENCE = 90  # seconds; only a failing test waits this long
EXTENSION = Path(__file__).parents[2] / "labextension" / "prebuilt"
# What other fixtures set for one test, and its kernels have to share.
TEST_VARIABLES = {"CODEGEM_HOME", *KEY_VARIABLES}.union(*(it.address_variables for it in PROVIDERS.values()))
QUIET_CHROMIUM = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]
QUIET_LAB = {
    "LabApp": {
        "expose_app_in_browser": True,
        "news_url": None,
        "check_for_updates_class": "jupyterlab.NeverCheckForUpdate",
        "extension_manager": "readonly",
    },
    "ServerApp": {
        "ip": "127.0.0.1",
        "port": 0,
        "open_browser": False,
        "allow_root": True,
        "jpserver_extensions": {"jupyter_lsp": False, "jupyter_scheduler": False},
    },
}


@dataclass(frozen=True)
class Server:
    url: str
    token: str
    folder: Path  # holds Jupyter's `config` and `data`, and the served `root`


def write_json(path, value):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(value), "utf-8")


def eventually(condition):
    """The first true value of `condition()`."""
    deadline = time.monotonic() + PATIENCE
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.05)
    return value


def expect(locator):
    """Playwright's, imported late so that the tests can be collected without it."""
    from playwright import sync_api

    return sync_api.expect(locator)


class Notebook:
    """One open notebook. `node` locates its tab's content."""

    def __init__(self, page, widget_id):
        self.page = page
        self.id = widget_id
        self.node = page.locator(f'[id="{widget_id}"]')

    def _script(self, body):
        find = f"[...jupyterapp.shell.widgets('main')].find(widget => widget.id === '{self.id}')"
        return f"arg => {{ const panel = {find}; const model = panel.context.model.sharedModel; {body} }}"

    def evaluate(self, body, arg=None):
        """Run JavaScript statements that see `panel` (the NotebookPanel), its shared `model` and `arg`."""
        return self.page.evaluate(self._script(body), arg)

    def wait_for(self, condition):
        self.page.wait_for_function(self._script(f"return {condition}"), polling=50)

    def cells(self):
        """The live cells as in nbformat, with `source` as one string."""
        return self.evaluate("return model.cells.map(cell => cell.toJSON())")

    def sources(self):
        return [cell["source"] for cell in self.cells()]

    def cell(self, index):
        return self.node.locator(f'.jp-Cell[data-windowed-list-index="{index}"]')

    def output(self, index):
        return self.cell(index).locator(".jp-OutputArea")

    def set_source(self, index, source):
        self.evaluate(f"model.cells[{index}].setSource(arg)", source)

    def select(self, index):
        self.evaluate(f"jupyterapp.shell.activateById(panel.id); panel.content.activeCellIndex = {index}")
        self.wait_for("jupyterapp.shell.currentWidget === panel")

    def start(self, index):
        """Start a cell without waiting for it; `finish` does that."""
        self.select(index)
        self.evaluate("panel.work = jupyterapp.commands.execute('notebook:run-cell')")

    def finish(self):
        self.evaluate("panel.finished = false; panel.work.finally(() => { panel.finished = true })")
        self.wait_for("panel.finished")

    def run(self, *indices):
        for index in indices:
            self.start(index)
            self.finish()

    def answer(self, text):
        """Type into the pending `input()`."""
        field = self.node.locator(".jp-Stdin-input")
        field.fill(text)
        field.press("Enter")

    def interrupt(self):
        self.evaluate("return panel.sessionContext.session.kernel.interrupt()")

    def restart(self, command="notebook:restart-kernel"):
        self.select(0)
        self.evaluate("panel.work = jupyterapp.commands.execute(arg)", command)
        self.page.locator(".jp-Dialog .jp-mod-accept").click()
        self.finish()

    def restart_and_run_all(self):
        self.restart("notebook:restart-run-all")

    def save(self):
        self.evaluate("return panel.context.save()")

    def rename(self, name):
        self.evaluate("return panel.context.rename(arg)", name)


class Lab:
    """A browser tab, with `folder` as an empty project for its notebooks."""

    def __init__(self, server, page, folder):
        self.server = server
        self.page = page
        self.folder = folder

    def open(self, *cells, name="analysis.ipynb", env=None, kernel=None):
        """Write a notebook and show it. A cell is code, or a (kind, source) pair; ids are `c0`, `c1`…

        `env` is added to the kernel's environment, and `kernel` overrides keys of its `kernel.json`.
        """
        import nbformat

        new = {"code": nbformat.v4.new_code_cell, "markdown": nbformat.v4.new_markdown_cell}
        pairs = [("code", cell) if isinstance(cell, str) else cell for cell in cells or [""]]
        notebook = nbformat.v4.new_notebook(
            cells=[new[kind](source, id=f"c{index}") for index, (kind, source) in enumerate(pairs)],
            metadata={"kernelspec": {"name": "python3", "display_name": "Python 3"}},
        )
        nbformat.write(notebook, self.folder / name)
        spec = {
            "argv": [sys.executable, "-m", "ipykernel_launcher", "-f", "{connection_file}"],
            "display_name": "Python 3",
            "language": "python",
            "env": {name: os.environ[name] for name in TEST_VARIABLES if name in os.environ} | (env or {}),
        }
        write_json(self.server.folder / "data/kernels/python3/kernel.json", spec | (kernel or {}))
        return self.show(name)

    def show(self, name):
        """Open a notebook that exists, and wait for its kernel."""
        notebook = self.edit(name)
        notebook.wait_for("panel.sessionContext.session?.kernel?.connectionStatus === 'connected'")
        return notebook

    def edit(self, name):
        """Open any file. For a text file, `model` is the shared text."""
        script = "async path => (await jupyterapp.commands.execute('docmanager:open', { path })).id"
        editor = Notebook(self.page, self.page.evaluate(script, f"{self.folder.name}/{name}"))
        editor.wait_for("panel.context.isReady")
        return editor

    def command(self, name, **arguments):
        self.page.evaluate(
            "([name, args]) => void jupyterapp.commands.execute(name, args)", [name, arguments]
        )

    def reload(self, workspace=""):
        """Load the page anew, as a user's reload does. Kernels live on; `show` finds a notebook again."""
        self.page.goto(f"{self.server.url}lab{workspace}?reset&token={self.server.token}")
        self.page.wait_for_function("window.jupyterapp?.restored.then(() => true)", polling=100)
        self.page.locator("#jupyterlab-splash").wait_for(state="detached")

    def use_extension(self, enabled):
        """Switch CodeGem's extension on or off; the page loads again only if that is a change."""
        config = self.server.folder / "config/labconfig/page_config.json"
        write_json(
            config, {"disabledExtensions": {"codegem-jupyter": not enabled, "@jupyterlab/scheduler": True}}
        )
        if self.page.evaluate("window.jupyterapp?.hasPlugin('codegem-jupyter:plugin')") != enabled:
            self.reload()

    def close(self):
        self.page.evaluate("""async () => {
            [...jupyterapp.shell.widgets('main')].forEach(widget => widget.context && widget.dispose());
            await jupyterapp.serviceManager.sessions.shutdownAll();
        }""")


@pytest.fixture(scope="session")
def lab_server(tmp_path_factory):
    need_module("jupyterlab", "lab")
    folder = tmp_path_factory.mktemp("lab").resolve()
    (folder / "root").mkdir()
    (folder / "data/labextensions").mkdir(parents=True)
    (folder / "data/labextensions/codegem-jupyter").symlink_to(EXTENSION)
    write_json(folder / "config/jupyter_server_config.json", QUIET_LAB)
    notifications = "config/lab/user-settings/@jupyterlab/apputils-extension/notification.jupyterlab-settings"
    write_json(folder / notifications, {"fetchNews": "false", "checkForUpdates": False})
    token = secrets.token_hex()
    inherited = {name: os.environ[name] for name in ("PATH", "HOME", "LANG", "TMPDIR") if name in os.environ}
    env = inherited | {
        "IPYTHONDIR": str(folder / "ipython"),
        "JUPYTER_CONFIG_DIR": str(folder / "config"),
        "JUPYTER_DATA_DIR": str(folder / "data"),
        "JUPYTER_PREFER_ENV_PATH": "0",
        "JUPYTER_TOKEN": token,
    }
    command = [sys.executable, "-m", "jupyterlab"]
    with (
        (folder / "server.log").open("w") as log,
        subprocess.Popen(command, cwd=folder / "root", env=env, stdout=log, stderr=log) as process,
    ):
        try:
            record = folder / f"data/runtime/jpserver-{process.pid}.json"
            text = eventually(lambda: record.exists() and record.read_text())
            yield Server(json.loads(text)["url"], token, folder)
        finally:
            process.terminate()


@pytest.fixture(scope="module")
def lab_page():
    need_module("playwright", "web")
    from playwright.sync_api import expect, sync_playwright

    chromium = need_program("chromium", "chromium-browser", "google-chrome")
    expect.set_options(timeout=PATIENCE * 1000)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=QUIET_CHROMIUM)
        page = browser.new_context(viewport={"width": 1400, "height": 1000}).new_page()
        page.context.set_default_timeout(PATIENCE * 1000)
        page.on("dialog", lambda dialog: dialog.accept())  # "Leave the page?"
        yield page
        browser.close()


@pytest.fixture
def any_lab(lab_server, lab_page):
    folder = Path(tempfile.mkdtemp(prefix="project-", dir=lab_server.folder / "root"))
    (folder / "pyproject.toml").touch()
    lab = Lab(lab_server, lab_page, folder)
    yield lab
    lab.close()


@pytest.fixture
def lab(any_lab):
    """JupyterLab with CodeGem's extension."""
    any_lab.use_extension(True)
    return any_lab


@pytest.fixture
def second_window(lab):
    window = Lab(lab.server, lab.page.context.new_page(), lab.folder)
    window.reload("/workspaces/second")
    yield window
    window.page.close()


@pytest.fixture
def plain_lab(any_lab):
    """JupyterLab without CodeGem's extension."""
    any_lab.use_extension(False)
    return any_lab
