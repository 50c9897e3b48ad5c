"""One run of a model's code, from the kernel's side."""

import ast
import asyncio
import json
import pickle
import threading
import traceback
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import chain, starmap
from typing import IO

from codegem_jupyter.errors import ToolError
from codegem_jupyter.messages import JSONObject
from codegem_jupyter.processes.output import Output
from codegem_jupyter.tools.code_tool import Confinement
from codegem_jupyter.tools.python import cures
from codegem_jupyter.tools.python.channel import send_files, write_all
from codegem_jupyter.tools.python.copying import carrying
from codegem_jupyter.tools.python.copying.cache import Block, Cache
from codegem_jupyter.tools.python.copying.module_state import ModuleState
from codegem_jupyter.tools.python.execution import Execution
from codegem_jupyter.tools.python.interpreters import Interpreters
from codegem_jupyter.tools.python.names import names_needed, parse, submodules_needed, words_in
from codegem_jupyter.tools.python.script import Copies, Script
from codegem_jupyter.variables.bindings import Bindings, Saved
from codegem_jupyter.variables.tables import masked_start
from codegem_jupyter.workspace.context import TurnContext

MOST_NAMED = 5
NOT_TRUSTED = "it was made in the sandbox. Compute it again in this call"
NOT_SHARED = "the user has turned share_values off"


class Call:
    def __init__(
        self, code: str, seconds: float, confinement: Confinement, interpreters: Interpreters, cache: Cache
    ) -> None:
        self._code, self._seconds, self._tree = code, seconds, _parsed(code)
        self._confinement, self._context, self._interpreters = confinement, confinement.context, interpreters
        self._cache = cache
        self.bindings: list[Bindings] = []  # that it has left

    async def run(self, modules: ModuleState) -> Execution:
        context, tree, mask = self._context, self._tree, self._context.secrets.mask
        held, is_confined = context.variables, bool(self._confinement.policy)
        known = {*held, *(name for each in context.bindings for name in each.names)}
        needed = names_needed(tree, known)
        carried = carrying.chosen(context.bindings, needed, held, context.id)
        # Loading a pickle runs code, which the user who approves an unconfined call does not see.
        left_out = {
            name: NOT_TRUSTED for each, names in carried if each.confined > is_confined for name in names
        }
        carried = [(each, names) for each, names in carried if each.confined <= is_confined]
        replaced = {name for _, names in carried for name in names}
        left_out = {name: reason for name, reason in left_out.items() if name in needed}
        values = {name: held[name] for name in needed if name in held and name not in {*replaced, *left_out}}
        cells = context.namespace.history() if context.namespace else []
        steps, lost = modules.capture(words_in(tree), values.values(), held, cells) if held else ({}, {})
        values |= steps  # no variable has such a name
        left_out |= {} if context.settings.share_values else dict.fromkeys(values, NOT_SHARED)
        while True:
            shared = {name: value for name, value in values.items() if name not in left_out}
            copies = await _copy(shared, self._cache, self._seconds, context)
            run, report = await self._attempt(copies, submodules_needed(tree, shared), carried)
            unloadable = {entry["name"]: entry["value"] for entry in report if entry["kind"] == "unloadable"}
            left_out |= copies.left_out | unloadable
            if not unloadable:
                break
        for entry in report:
            run.take_in(entry, mask)
        self._interpreters.expect(run.modules)
        for line in [line for library in run.modules for line in lost.get(library, ())][-MOST_NAMED:]:
            left_out[f"the effect of `{masked_start(line, 120, mask)}`"] = "do it again if it matters"
        run.left_out = {name: masked_start(reason, 200, mask) for name, reason in left_out.items()}
        seen = {name: held.get(name) for name in (*values, *replaced) if name not in left_out}
        run.cures += map(mask, cures.for_run(tree, run.output, run.ending.code == 0, held, seen))
        return run

    async def _attempt(
        self, copies: Copies, submodules: list[str], carried: list[tuple[Bindings, list[str]]]
    ) -> tuple[Execution, list[JSONObject]]:
        confinement, output = self._confinement, Output(self._context.secrets)
        if confinement.sandbox:  # of an attempt that could not load a variable
            confinement.sandbox.close()
        # Variables such as OMP_NUM_THREADS count only if they are set before a library is imported.
        interpreter = self._interpreters.take(
            self._context.cwd, confinement.policy, untouched="environ" in self._code
        )
        sandbox = confinement.sandbox = interpreter.sandbox
        # Both are read by their descriptors, since the code could put a link to any file in their place.
        report, state = (Saved(sandbox.temp if sandbox else None) for _ in range(2))
        names = [names for _, names in carried]
        script = Script(self._code, report.path, copies.names, submodules, copies.cells, state.path, names)
        blocks = [*starmap(Block, copies.buffers.items()), *(Block(each) for each, _ in carried)]
        order = interpreter.pipe, script, blocks, copies.pickles
        threading.Thread(target=self._send, args=order, daemon=True).start()
        ending = await confinement.finish(interpreter.process, self._seconds, output)
        entries = [json.loads(line) for line in report.file.read().split(b"\n")[:-1]]
        self.bindings = [
            Bindings(
                tuple(it["names"]),
                state,
                it["start"],
                tuple(it["sizes"]),
                it["large"],
                self._context.id,
                bool(sandbox),
            )
            for entry in entries
            for it in (entry["value"] if entry["kind"] == "bindings" else ())
        ]
        return Execution(ending, output.text()), entries

    def _send(self, pipe: IO[bytes], script: Script, blocks: list[Block], pickles: list[bytes]) -> None:
        # If the process has ended, its output or its exit code says why.
        with suppress(OSError), pipe:
            shared = self._cache.share(blocks)
            send_files(pipe, [file for each in shared.values() for file in each.files])
            script = replace(script, blocks=[block.sizes for block in blocks], shared=list(shared))
            unshared = (block.chunks() for at, block in enumerate(blocks) if at not in shared)
            for data in chain([pickle.dumps(script)], *unshared, pickles):
                write_all(pipe, data)


def _parsed(code: str) -> ast.Module:
    try:
        return parse(code)
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        lines = traceback.format_exception_only(error)
        if isinstance(error, SyntaxError) and (error.text or "").lstrip().startswith(("%", "!")):
            lines.append("This is plain Python, with no % or ! lines: run commands with the bash tool.")
        raise ToolError("".join(lines).strip()) from None


async def _copy(values: Mapping[str, object], cache: Cache, seconds: float, context: TurnContext) -> Copies:
    if not values:
        return Copies()
    from codegem_jupyter.tools.python.copying.copies import pack

    try:
        return await asyncio.wait_for(context.inspect(partial(pack, values, cache)), seconds)
    except TimeoutError:
        raise ToolError(f"Copying {', '.join(values)} took over {seconds:g} s. Raise the timeout.") from None
