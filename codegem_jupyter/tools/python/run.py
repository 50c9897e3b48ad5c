"""One run of a model's code, from the kernel's side."""

import ast
import asyncio
import json
import os
import tempfile
import threading
import traceback
from collections.abc import Mapping
from functools import partial
from pathlib import Path

from codegem_jupyter.errors import ToolError
from codegem_jupyter.messages import JSONObject
from codegem_jupyter.processes.output import Output
from codegem_jupyter.processes.process import Ending
from codegem_jupyter.processes.threads import in_thread
from codegem_jupyter.tools.code_tool import Confinement
from codegem_jupyter.tools.python import cures
from codegem_jupyter.tools.python.execution import Execution
from codegem_jupyter.tools.python.interpreters import Interpreters
from codegem_jupyter.tools.python.module_state import ModuleState
from codegem_jupyter.tools.python.names import names_needed, parse, submodules_needed, words_in
from codegem_jupyter.tools.python.script import Copies, Script, send
from codegem_jupyter.variables.tables import masked_start

MOST_NAMED = 5
NOT_SHARED = "the user has turned share_values off"


async def run_code(
    code: str, seconds: float, confinement: Confinement, interpreters: Interpreters, modules: ModuleState
) -> Execution:
    tree, context = _parsed(code), confinement.context
    held = context.variables
    values = {name: held[name] for name in names_needed(tree, held) if name in held}
    cells = context.namespace.history() if context.namespace else []
    steps, lost = (
        modules.capture(words_in(tree), values.values(), held, cells) if context.namespace else ({}, {})
    )
    values |= steps  # no variable has such a name
    left_out = {} if context.settings.share_values else dict.fromkeys(values, NOT_SHARED)
    while True:
        shared = {name: value for name, value in values.items() if name not in left_out}
        copies = await _copy(shared, seconds)
        ending, output, report = await _attempt(
            code, copies, submodules_needed(tree, shared), seconds, confinement, interpreters
        )
        unloadable = {entry["name"]: entry["value"] for entry in report if entry["kind"] == "unloadable"}
        left_out |= copies.left_out | unloadable
        if not unloadable:
            break
    reasons = {name: masked_start(reason, 200, context.secrets.mask) for name, reason in left_out.items()}
    run = Execution(ending, output, left_out=reasons)
    for entry in report:
        run.take_in(entry, context.secrets.mask)
    interpreters.expect(run.modules)
    for line in [line for library in run.modules for line in lost.get(library, ())][-MOST_NAMED:]:
        said = masked_start(line, 120, context.secrets.mask)
        run.left_out[f"the effect of `{said}`"] = "do it again if it matters"
    shown = {name: value for name, value in values.items() if name not in left_out}
    run.cures += map(context.secrets.mask, cures.for_run(tree, run.output, ending.code == 0, held, shown))
    return run


def _parsed(code: str) -> ast.Module:
    try:
        return parse(code)
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        lines = traceback.format_exception_only(error)
        if isinstance(error, SyntaxError) and (error.text or "").lstrip().startswith(("%", "!")):
            lines.append("This is plain Python, with no % or ! lines: run commands with the bash tool.")
        raise ToolError("".join(lines).strip()) from None


async def _copy(values: Mapping[str, object], seconds: float) -> Copies:
    if not values:
        return Copies()
    from codegem_jupyter.tools.python.copies import pack

    try:
        return await asyncio.wait_for(in_thread(partial(pack, values)), seconds)
    except TimeoutError:
        raise ToolError(f"Copying {', '.join(values)} took over {seconds:g} s. Raise the timeout.") from None


async def _attempt(
    code: str,
    copies: Copies,
    submodules: list[str],
    seconds: float,
    confinement: Confinement,
    interpreters: Interpreters,
) -> tuple[Ending, str, list[JSONObject]]:
    output, cwd = Output(confinement.context.secrets), confinement.context.cwd
    if confinement.sandbox:  # of an attempt that could not load a variable
        confinement.sandbox.close()
    # Variables such as OMP_NUM_THREADS count only if they are set before a library is imported.
    interpreter = interpreters.take(cwd, confinement.policy, untouched="environ" in code)
    sandbox = confinement.sandbox = interpreter.sandbox
    descriptor, report = tempfile.mkstemp(prefix=".report-", dir=sandbox.temp if sandbox else None)
    try:
        # Read by its descriptor, since the code could put a link to any file in its place.
        with os.fdopen(descriptor, "rb") as file:
            script = Script(code, report, copies.names, [*map(len, copies.buffers)], submodules, copies.cells)
            threading.Thread(target=send, args=(interpreter.pipe, script, copies), daemon=True).start()
            ending = await interpreter.process.finish(seconds, output.add)
            whole_lines = file.read().split(b"\n")[:-1]
    finally:
        Path(report).unlink(missing_ok=True)
    return ending, output.text(), [json.loads(line) for line in whole_lines]
