"""Restart & Run All. A saved answer is current only if the model would be given the same again."""

import os
import re
from contextlib import aclosing
from dataclasses import replace

from codegem_jupyter.agent.opening import Opening
from codegem_jupyter.agent.prompt import Prompt
from codegem_jupyter.agent.review.checks import Verdict
from codegem_jupyter.agent.user import Question, User
from codegem_jupyter.errors import CodeGemError
from codegem_jupyter.events import CallFinished, Checked, Progress, Standing, discard
from codegem_jupyter.messages import ToolResult
from codegem_jupyter.sessions.conversation import Conversation
from codegem_jupyter.sessions.turn_record import TurnRecord
from codegem_jupyter.tools.toolbox import Toolbox, traits
from codegem_jupyter.workspace.context import TurnContext

CHECK, SKIP = "Run them and check", "Leave it unchecked"
OUTDATED = "Results earlier in this conversation may be out of date. Compute what you need again."
# Timings, addresses, temporary names, and the loop's own notes.
_INCIDENTAL = re.compile(
    r"(?<= in )\d+\.\d+s\b( \([\d:]+\))?|(?<= at 0x)\w+|(?<=full output: )\S+|codegem-call-\w+"
    r"|\n\n\[You have .*"
)


async def find(
    prompt: Prompt, conversation: Conversation, context: TurnContext, user: User
) -> tuple[TurnRecord, Standing] | None:
    """The prompt cell's earlier turn, unless it is to be asked afresh."""
    turn = conversation.attempt(prompt.cell or "")
    if turn is None or not prompt.is_that_of(turn, context.secrets):
        return None
    if turn.changed:
        conversation.current.add(turn.id)
        return turn, "undone" if replace(context, id=turn.id).undo.is_undone() else "done"
    if turn.status != "done" or turn not in conversation.branch():
        return None
    earlier = [it for it in turn.lineage()[:-1] if not it.changed and it.id not in conversation.current]
    unconfined = [each for it in (*earlier, turn) for each in _calls(it) if not _is_safe(each, context)]
    if unconfined and not await _may_check(unconfined, context, user):
        return turn, "unchecked"
    user.show(Progress("Checking the saved answer"))
    cells = context.notebook and context.notebook.exists() and await context.live_cells(context.notebook)
    for each in earlier:
        is_deleted = cells and each.cell and each.cell.partition("#")[0] not in {cell.id for cell in cells}
        if is_deleted or not await _holds(each, None, conversation, context):
            conversation.news.append(OUTDATED)
            return None
    return (turn, "current") if await _holds(turn, prompt, conversation, context) else None


def _calls(turn: TurnRecord) -> list[CallFinished]:
    """Those that ran."""
    return [each for each in turn.calls if each.call.id in turn.started or isinstance(each, Checked)]


def _is_safe(each: CallFinished, context: TurnContext) -> bool:
    is_confinable = each.result.confined and context.settings.mode in ("sandbox", "auto")
    return traits(each.call.name).effect in ("reads", "edits") or (is_confinable and context.can_confine)


async def _may_check(calls: list[CallFinished], context: TurnContext, user: User) -> bool:
    listing = "\n\n".join(f"{it.call.name}: {' '.join(map(str, it.call.arguments.values()))}" for it in calls)
    question = Question("Allow these again, to check the answer?", (CHECK, SKIP), listing, ("yes", "no"))
    return context.settings.mode != "read-only" and await user.ask(question) == CHECK


async def _holds(
    turn: TurnRecord, prompt: Prompt | None, conversation: Conversation, context: TurnContext
) -> bool:
    """Without its `prompt`, `turn` is an earlier one, of which only the calls can be made again."""
    calls = _calls(turn)
    is_confined = context.can_confine and any(each.result.confined for each in calls)
    settings = context.settings.updated({"mode": "sandbox" if is_confined else "auto"})
    limit = turn.told.get("limit", 16_000)
    context = replace(context, id=turn.id, settings=settings, output_limit=limit, emit=discard, is_trial=True)
    try:
        if prompt and not await _opens_alike(turn, prompt, conversation.system, context):
            return False
        async with aclosing(await Toolbox.open(context)) as tools, context.at_end:
            for each in calls:
                if traits(each.call.name).effect == "edits":  # it failed then, and might not now
                    return False
                bindings = context.bindings.copy()
                if _seen(await tools.run(tools.prepare(each.call)), context) != _seen(each.result, context):
                    return False
                if each.result not in turn.messages:  # a try that was given up
                    context.bindings[:] = bindings
    except CodeGemError:
        return False
    conversation.current.add(turn.id)
    return True


async def _opens_alike(turn: TurnRecord, prompt: Prompt, first_system: str, context: TurnContext) -> bool:
    opening = Opening(context, turn.parent, small=turn.told.get("small", False))
    await opening.build(prompt, first_system, turn.told["news"])
    first = next(iter(turn.events), None)
    verdict = Verdict.of(f"`{opening.goal.command}`", first.result) if isinstance(first, Checked) else None
    text = "\n\n".join(filter(None, [opening.request.context, await opening.handover(verdict)]))
    return replace(opening.request, context=text) == turn.request


def _seen(result: ToolResult, context: TurnContext) -> object:
    text = result.text.replace(f"{context.cwd}{os.sep}", "")
    return _INCIDENTAL.sub("", text), result.failed, result.images
