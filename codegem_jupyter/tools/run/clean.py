"""Running a whole notebook in a throwaway kernel, without its prompts."""

import json
import sys
from collections.abc import Sequence

from codegem_jupyter.messages import JSONObject
from codegem_jupyter.notebook.outputs import output_text
from codegem_jupyter.notebook.prompts import own_code
from codegem_jupyter.processes.commands import command_environment, ending_notes, result_text
from codegem_jupyter.processes.output import Output
from codegem_jupyter.processes.process import Process
from codegem_jupyter.text import clipped, counted, one_line
from codegem_jupyter.tools.base import Outcome
from codegem_jupyter.tools.code_tool import CodeTool, open_sandbox
from codegem_jupyter.workspace.context import TurnContext
from codegem_jupyter.workspace.documents import NotebookDocument

LONGEST_FAILURE = 900  # with its heading and a wall's note, under 1,500 characters
MARK = "[verdict] "


async def run_clean(tool: CodeTool, notebook: NotebookDocument, request: str) -> Outcome:
    """`request` may ask to leave the sandbox."""
    context, output = tool.context, Output(tool.context.secrets)
    cells = [cell for cell in notebook.cells if cell.kind == "code" and own_code(cell.source).strip()]
    sources, seconds = (
        json.dumps([own_code(cell.source) for cell in cells]),
        context.settings.max_command_timeout,
    )
    argv = [sys.executable, "-P", "-m", f"{__package__}.program", MARK]
    async with tool.confinement(request) as confinement:
        sandbox = confinement.sandbox = open_sandbox(confinement.policy)
        process = Process(
            argv, notebook.path.parent, command_environment(), stdin=sources.encode(), sandbox=sandbox
        )
        ending = await confinement.finish(process, seconds, output)
        verdicts = [line for line in output.text().splitlines() if line.startswith(MARK)]
        position, error = json.loads(verdicts[-1].removeprefix(MARK)) if verdicts else (0, None)
        if error:
            start = one_line(context.secrets.mask(cells[position].source), 60)
            text = f"The first cell to fail is [{cells[position].id}] ({start}):\n"
            text += said([error], LONGEST_FAILURE, context)
            text += f"\n[{len(cells) - position} of {counted(len(cells), 'cell')} did not finish.]"
        elif verdicts:
            text = f"{notebook.path.name} runs from top to bottom: {counted(len(cells), 'cell')}."
        else:
            text = result_text(output.text(), ending_notes(ending, seconds), LONGEST_FAILURE)
        walls = confinement.settle(text, failed=(failed := bool(error) or not verdicts))
    text += "".join(f"\n[{wall} Give that line as `code`.]" for wall in walls)
    return Outcome(text, failed or confinement.has_failed, confined=bool(sandbox))


def said(outputs: Sequence[JSONObject], limit: int, context: TurnContext) -> str:
    if not context.settings.share_values:
        return "".join(output.get("ename", "") for output in outputs) or "(output not shared)"
    text = "\n".join(output_text(output, with_frames=True).rstrip() for output in outputs)
    return clipped(context.secrets.mask(text), limit) or "(no output)"
