"""The process that runs one piece of a model's code, as a notebook would run a cell."""

import ast
import gc
import importlib
import linecache
import pickle
import select
import sys
import traceback
from contextlib import suppress
from io import BufferedReader
from itertools import chain
from pathlib import Path
from types import CoroutineType
from typing import Any, cast

from codegem_jupyter.tools.python import cures
from codegem_jupyter.tools.python.channel import block_size, receive, receive_files, split
from codegem_jupyter.tools.python.copying import carrying
from codegem_jupyter.tools.python.display.report import Report, is_the_users
from codegem_jupyter.tools.python.imports import enter_project, import_ahead, when_imported
from codegem_jupyter.tools.python.names import FILENAME
from codegem_jupyter.tools.python.quick_exit import QuickExit
from codegem_jupyter.tools.python.script import Script

MAX_FRAMES = 8


def main(path: list[str], slow_imports: list[str]) -> None:
    """`path` is the kernel's, with an empty entry for the working directory."""
    pipe = cast(BufferedReader, sys.stdin.buffer)
    leaving = QuickExit()
    _prepare(pipe, slow_imports)
    leaving.note_libraries()
    files = receive_files(pipe)
    if not pipe.peek():
        return
    script: Script = pickle.load(pipe)
    shared = dict(zip(script.shared, files, strict=True))
    blocks = [
        list(split(shared.get(at) or receive(pipe, block_size(sizes)), sizes))
        for at, sizes in enumerate(script.blocks)
    ]
    variables = len(blocks) - len(script.carried)
    report = Report(script.report)
    report.take_over_showing()
    enter_project([entry or str(Path.cwd()) for entry in path])
    namespace = _empty_main()
    _receive_variables(pickle.Unpickler(pipe, buffers=chain(*blocks[:variables])), script, namespace, report)
    for filename, lines in (script.cells | {FILENAME: script.code.splitlines(keepends=True)}).items():
        linecache.cache[filename] = (0, None, lines, filename)
    try:
        for names, pieces in zip(script.carried, blocks[variables:], strict=True):
            carrying.load(pieces, names, namespace)
        given = dict(namespace)
        try:
            _execute(script.code, namespace, report)
        finally:
            report.show_open_figures()
    except Exception as error:  # noqa: BLE001
        report.add_cures(cures.for_error(error, script.code, namespace))
        sys.exit(_short_traceback(error))
    finally:
        report.add("modules", [name for name in sys.modules if "." not in name])
    with suppress(Exception), Path(script.state).open("r+b") as file:  # then nothing is carried
        report.add("bindings", list(carrying.save(file, script.code, namespace, given)))
    leaving.has_succeeded = True


def _prepare(pipe: BufferedReader, modules: list[str]) -> None:
    """Import libraries until they are all in, or the job arrives."""
    gc.disable()
    import_ahead([*modules, "cloudpickle"] if modules else [], lambda: _is_waiting(pipe))
    gc.freeze()  # or the collector's passes over the libraries would be most of the time that exiting takes
    gc.enable()


def _is_waiting(pipe: BufferedReader) -> bool:
    """With no thread: on Windows, a pending read of stdin blocks the import of numpy."""
    if sys.platform == "win32":
        import _winapi
        import msvcrt

        with suppress(OSError):
            return not _winapi.PeekNamedPipe(msvcrt.get_osfhandle(pipe.fileno()))[0]
        return False
    return not select.select([pipe], [], [], 0)[0]


def _empty_main() -> dict[str, Any]:
    """The globals of `__main__`, with no trace of how this process was started."""
    del sys.argv[1:]
    namespace = vars(sys.modules["__main__"])
    for name in [name for name in namespace if not name.startswith("__")]:
        del namespace[name]
    return namespace


def _receive_variables(
    unpickler: pickle.Unpickler, script: Script, namespace: dict[str, Any], report: Report
) -> None:
    for name in script.names:
        try:
            namespace[name] = unpickler.load()
        except Exception as error:  # noqa: BLE001
            # The pickles that follow may refer to this one, so the kernel starts again without it.
            report.add("unloadable", f"{type(error).__name__}: {error}", name=name)
            sys.exit(1)
    for name in [name for name in namespace if not name.isidentifier()]:
        step = namespace.pop(name)
        when_imported(step.module, step.apply)
    for module in script.submodules:
        with suppress(ImportError):
            importlib.import_module(module)


def _execute(code: str, namespace: dict[str, Any], report: Report) -> None:
    tree = ast.parse(code, FILENAME)
    last = tree.body[-1] if tree.body else None
    if isinstance(last, ast.Expr) and not code.rstrip().endswith(";"):
        last.value = ast.NamedExpr(ast.Name("__last__", ast.Store()), last.value)
    flags = ast.PyCF_ALLOW_TOP_LEVEL_AWAIT
    running = eval(compile(ast.fix_missing_locations(tree), FILENAME, "exec", flags), namespace)
    if isinstance(running, CoroutineType):
        import asyncio

        asyncio.run(running)
    if (value := namespace.pop("__last__", None)) is not None:
        report.display(value)


def _short_traceback(error: BaseException) -> str:
    """Only the frames of the code itself, of cells and of the project: a library's say little."""
    frames = [frame for frame in traceback.extract_tb(error.__traceback__) if is_the_users(frame.filename)]
    if len(frames) > MAX_FRAMES:
        frames = [*frames[:2], *frames[2 - MAX_FRAMES :]]
    lines = [
        f'  File "{frame.filename}", line {frame.lineno}, in {frame.name}\n    {frame.line}\n'
        for frame in frames
    ]
    lines += traceback.format_exception_only(error)
    if (cause := error.__cause__) and str(cause) not in str(error):
        lines += ["Caused by ", *traceback.format_exception_only(cause)]
    return "".join(["Traceback (most recent call last):\n", *lines]).rstrip()
