"""The program that runs cells in a throwaway kernel. It reads their sources as JSON."""

import json
import sys
import tempfile
from contextlib import suppress
from typing import Any

from codegem_jupyter.tools.python import cures


def main(mark: str) -> None:
    """Ends by printing `mark`, the last cell to have started, and its error if any."""
    # Imported here, since the kernel loads this module too. jsonschema would spend a second on the first.
    sys.modules["rfc3987_syntax"] = None  # type: ignore[assignment]
    import nbformat
    from jupyter_client.kernelspec import KernelSpec
    from jupyter_client.manager import AsyncKernelManager
    from nbclient import NotebookClient
    from nbclient.exceptions import CellExecutionError, DeadKernelError

    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(it) for it in json.load(sys.stdin)])
    started: list[int] = []

    def on_start(cell: object, cell_index: int) -> None:
        started.append(cell_index)
        print(f"Cell {cell_index + 1} of {len(notebook.cells)}", flush=True)

    with tempfile.TemporaryDirectory() as sockets:
        manager = AsyncKernelManager()
        # This very interpreter, whatever kernels are installed under whatever names.
        argv = [
            sys.executable,
            "-m",
            "ipykernel_launcher",
            "-f",
            "{connection_file}",
            "--HistoryManager.enabled=False",
            f"--IPKernelApp.extra_extensions={__package__}.program",
        ]
        manager._kernel_spec = KernelSpec(
            argv=argv, env={"MPLBACKEND": "module://matplotlib_inline.backend_inline"}
        )
        if sys.platform != "win32":
            manager.transport, manager.ip = "ipc", f"{sockets}/kernel"
        error = None
        try:
            NotebookClient(notebook, manager, timeout=None, on_cell_start=on_start).execute(cleanup_kc=True)
        except CellExecutionError:
            outputs = notebook.cells[started[-1]].outputs
            error = next(output for output in outputs if "ename" in output)
            error["evalue"] += "".join(it.get("text", "") for it in outputs[outputs.index(error) :]).rstrip()
        except DeadKernelError:
            error = {"ename": "The kernel died", "evalue": "perhaps for lack of memory"}
    print(mark + json.dumps([max(started, default=0), error]))


def load_ipython_extension(shell: Any) -> None:
    """In the kernel, where the variables are: print the cure after an error."""

    def print_cures(result: Any) -> None:
        if error := result.error_in_exec:
            with suppress(Exception):  # they look at the user's objects, and must never hide the real outcome
                for cure in cures.for_error(error, result.info.raw_cell, shell.user_ns):
                    print(f"\n[{cure}]", end="", flush=True)

    shell.events.register("post_run_cell", print_cures)


if __name__ == "__main__":
    main(sys.argv[1])
