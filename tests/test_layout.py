import subprocess
import sys

COUNT_FRAMES = """
import sys, threading, traceback
from IPython import InteractiveShell
from codegem_jupyter.models.protocols.connection import Connection

def trace(frame, event, _):
    if frame.f_code is Connection.send.__code__ and frame.f_locals["path"].endswith("completions"):
        stacks = (sys._current_frames()[threading.main_thread().ident], frame)
        files = [each.filename for top in stacks for each in traceback.extract_stack(top)]
        waiting = [each for each in traceback.extract_stack(stacks[0]) if each.name in ("deliver", "refresh")]
        print(sum("codegem_jupyter" in file for file in files) - len(waiting), file=sys.__stderr__)

threading.settrace(trace)
shell = InteractiveShell.instance()
shell.run_line_magic("load_ext", "codegem_jupyter")
shell.run_cell_magic("codegem", "", "Hello")
shell.run_line_magic("unload_ext", "codegem_jupyter")
assert not shell.find_cell_magic("codegem")
"""


def test_a_prompt_reaches_http_in_twelve_frames(project, fake_openai, monkeypatch):
    for name, value in fake_openai.settings.items():
        monkeypatch.setenv(f"CODEGEM_{name.upper()}", str(value))
    fake_openai.play("Hi")
    done = subprocess.run([sys.executable, "-c", COUNT_FRAMES], capture_output=True, text=True, check=True)
    assert min(int(line) for line in done.stderr.splitlines() if line.isdigit()) <= 12
