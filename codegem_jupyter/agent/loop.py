"""The loop: ask the model, run its calls, repeat. It knows no storage, protocol or display."""

from collections.abc import Awaitable, Callable, Iterator, Sequence
from dataclasses import replace
from typing import Protocol

from codegem_jupyter.agent.repeats import RepeatWatch
from codegem_jupyter.errors import CodeGemError, ToolError
from codegem_jupyter.events import CallFinished, CallStarted, Emit, Replied
from codegem_jupyter.messages import Reply, ToolCall, ToolResult
from codegem_jupyter.text import counted
from codegem_jupyter.tools.toolbox import Invocation, Toolbox

# Gives the reply at a step, given whether it must be an answer.
# The caller adds each `Replied` and `CallFinished` that is emitted to the history that the model sees.
AskModel = Callable[[int, bool], Awaitable[Reply]]
# Returns if the call may run, and raises `ToolError` with the reason if not.
Approver = Callable[[Invocation], Awaitable[None]]

MOST_CALLS = 16
LAST_STEP = "\n\n[You have one reply left. Call no more tools: say what is done and what is not.]"


class Review(Protocol):
    """Has the last word on each step."""

    is_over: bool

    async def mended(self, reply: Reply) -> Reply: ...
    async def after_calls(self, finished: Sequence[CallFinished], ran: bool) -> None: ...
    async def on_answer(self, reply: Reply, *, may_retry: bool) -> None: ...


async def run_turn(
    ask_model: AskModel, tools: Toolbox, approve: Approver, review: Review, emit: Emit, max_steps: int
) -> None:
    repeats = RepeatWatch()
    for step in range(max_steps):
        is_last_chance = 0 < step == max_steps - 1 or repeats.is_last_chance
        reply = await review.mended(await ask_model(step, is_last_chance))
        if reply.calls:
            emit(Replied(reply))
            finished, ran = [], False
            for call, checked in zip(reply.calls, _checked(reply.calls, tools), strict=True):
                try:
                    if isinstance(checked, ToolError):
                        raise checked
                    await approve(checked)
                except ToolError as refusal:
                    result = ToolResult(call.id, call.name, str(refusal), failed=True)
                else:
                    emit(CallStarted(call))
                    result, ran = await tools.run(checked), True
                finished.append(CallFinished(call, result))
                # Notes ride in a result: a message of their own would end the model's turn.
                note = repeats.warning(finished[-1]) + (LAST_STEP if step == max_steps - 2 else "")
                emit(CallFinished(call, replace(result, text=result.text + note)))
            await review.after_calls(finished, ran)
        else:
            await review.on_answer(reply, may_retry=step < max_steps - 1)
        if review.is_over:
            return
        repeats.end_step()
    raise CodeGemError(
        f"Stopped after {counted(max_steps, 'step')}. Ask the agent to go on, or raise the setting max_steps."
    )


def _checked(calls: Sequence[ToolCall], tools: Toolbox) -> Iterator[Invocation | ToolError]:
    """None runs unless all are valid: a later call may depend on an earlier one."""
    prepared = [_prepare(call, tools) for call in calls]
    all_valid = all(isinstance(item, Invocation) for item in prepared)
    run: list[Invocation] = []
    for item in prepared:
        if isinstance(item, ToolError):
            yield item
        elif not all_valid:
            yield ToolError("Not run, because another call in this reply was invalid. Send it again.")
        elif run and (run[-1].tool, run[-1].arguments) == (item.tool, item.arguments):
            yield ToolError("Not run again: it is the same as the call before it.")
        elif len(run) == MOST_CALLS:
            yield ToolError(f"Not run: one reply may make at most {MOST_CALLS} calls.")
        else:
            run.append(item)
            yield item


def _prepare(call: ToolCall, tools: Toolbox) -> Invocation | ToolError:
    try:
        return tools.prepare(call)
    except ToolError as error:
        return error
