"""Holding a turn to its word: figures are computed, changes are checked, and failed tries are made anew."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import cycle

from codegem_jupyter.agent import captions
from codegem_jupyter.agent.context.handover import find_named
from codegem_jupyter.agent.intent import SOURCE_FILES, TEXT_FILES, is_test_file
from codegem_jupyter.agent.review import claims, evidence, trial
from codegem_jupyter.agent.review.checker import TRIED, Checker
from codegem_jupyter.agent.review.checks import Verdict, gist
from codegem_jupyter.agent.review.mending import mended, without_repeats
from codegem_jupyter.agent.review.placing import Placer
from codegem_jupyter.agent.review.trial import Trial
from codegem_jupyter.events import CallFinished, Notice, Rejected, Replied
from codegem_jupyter.messages import Lead, Reply, Request, ToolCall, ToolResult
from codegem_jupyter.models.base import Model
from codegem_jupyter.sessions.conversation import Conversation
from codegem_jupyter.sessions.turn_record import TurnRecord
from codegem_jupyter.text import clipped
from codegem_jupyter.tools.python.cures import is_doubtful
from codegem_jupyter.tools.toolbox import traits
from codegem_jupyter.variables.bindings import Bindings
from codegem_jupyter.workspace.reads import Reads

TRIES = 3
# A fresh try costs only its own tokens, since the prompt is cached. These take two minutes on a CPU.
SMALL_TRIES, SMALL_TOKENS = 10, 1_600
# Chance alone gives much the same code again.
APPROACHES: tuple[tuple[Lead, str], ...] = (
    ("diagnose", ""),
    ("write", "Write it anew from what it is meant to do, in the simplest way."),
    ("write", ""),
)


@dataclass(frozen=True)
class _Start:
    """Where a try began."""

    messages: int
    changes: int
    reads: Reads
    bindings: list[Bindings]
    failures: float


class Reviewer:
    def __init__(self, checker: Checker, turn: TurnRecord, conversation: Conversation, model: Model) -> None:
        self._checker, self._turn, self._conversation, self._model = checker, turn, conversation, model
        self._goal, self._context, self._emit = checker.goal, checker.context, checker.emit
        self._small = model.capabilities.small
        self._placer = Placer(turn.request.prompt, self._goal.failed_cell, self._context)
        self._lead: Lead = self._goal.lead
        self._left: tuple[str, ...] = ()
        self._to_try: list[str] = []  # the modules that the next reply is to call
        self._failed_tries = 0
        self._has_sent_back = False
        self._approaches = cycle(APPROACHES)
        self._start: _Start
        self._to_beat: float  # failures
        self._begin_here()
        self.is_over = False

    def guided(self, request: Request) -> Request:
        explains, tries = self._goal.intent.explains, self._failed_tries
        return replace(request, lead=self._lead, paths=self._in_view(), explains=explains, attempt=tries)

    def _in_view(self) -> tuple[str, ...]:
        """What it has read or is to make, but no test: a small model would change that first."""
        goal, context = self._goal, self._context
        if self._lead == "finish":
            return self._left
        if goal.intent.creates and not goal.to_create:  # it is to choose a name
            return ()
        named = map(context.resolve, find_named(goal.intent.files, goal.names))
        seen = (path for path in (*named, *context.reads) if path.suffix in TEXT_FILES)
        paths = (path for path in seen if goal.intent.edits_tests or not is_test_file(path))
        notebook = [context.notebook] if goal.failed_cell and context.notebook else []
        return tuple(dict.fromkeys(map(context.name, [*goal.to_create, *paths, *notebook])))

    async def mended(self, reply: Reply) -> Reply:
        if not self._small:
            return reply
        return replace(reply, calls=tuple(map(self._mended, await self._placer.placed(reply.calls))))

    def _mended(self, call: ToolCall) -> ToolCall:
        if call.name != "python" or not isinstance(code := call.arguments.get("code"), str):
            return call
        if self._to_try:
            self._checker.trial = Trial.of(code, self._to_try, self._turn.request.prompt)
            code = self._checker.trial.code
        else:
            asked = "\n".join(turn.request.prompt for turn in self._turn.lineage())
            code = mended(code, asked, self._context.variables, self._context.cwd)
            if self._has_sent_back:
                code = without_repeats(code, evidence.as_cells(self._turn))
        return replace(call, arguments=call.arguments | {"code": code})

    async def after_calls(self, finished: Sequence[CallFinished], ran: bool) -> None:
        """`ran` is false if the calls were refused."""
        self._lead, last = "", finished[-1]
        was_trying, self._to_try = self._to_try, []
        if not ran:
            return
        self._checker.observe(finished)
        if was_trying and self._checker.trial:
            await self._after_trying(self._checker.trial, last.result)
        elif traits(last.call.name).language == "python" and self._goal.is_about_data and self._small:
            if failure := self._after_computing(last):
                self._conclude(Reply(failure))
        elif traits(last.call.name).effect == "edits" and self._model.capabilities.tool_mode == "code":
            # Such a reply is a whole try, so the model need not say that it is done.
            await self._after_editing(finished)

    async def on_answer(self, reply: Reply, *, may_retry: bool) -> None:
        """Ends with `Replied` if the answer stands, and with `Rejected` if the model is to go on."""
        knew_of_failure = not self._checker.is_due and self._checker.failure
        await self._checker.run_if_due()
        if (failure := self._checker.failure) and self._checker.has_changed:
            if knew_of_failure and claims.admits_failure(reply.text):
                self._conclude(reply)
            elif may_retry and await self._try_again(failure):
                self._emit(Rejected(str(failure), reply=reply))
            else:
                self._conclude(reply, await self._give_up(failure))
            return

        claim = evidence.false_claim(reply.text, self._turn) if self._goal.is_about_work else ""
        is_undone = self._small and self._goal.lead == "write" and not self._checker.has_changed
        if not claim and is_undone and not self._checker.verdict and claims.says_it_works(reply.text):
            claim = "that the work is done, but no file was changed"
        figures = evidence.invented_figures(reply.text, self._turn) if self._goal.is_about_data else []
        if (claim or figures) and may_retry and not self._has_sent_back and self._goal.may_act:
            self._emit(self._send_back(reply, claim, figures))
        elif may_retry and not self._has_sent_back and self._ignores_the_result(reply.text):
            self._has_sent_back = True
            self._tell("Answer the question in a sentence, with the figures in that output.")
            self._emit(Rejected("The answer had none of the computed figures", reply=reply))
        elif claim:
            self._conclude(reply, f"The model's answer is left out. It said {claim}.")
        else:
            text = self._without(reply.text, figures) if figures else reply.text
            if self._small and (doubt := self._checker.doubt()):  # it calls all its code correct
                text = f"{claims.without_praise(text)}\n\n{doubt}".strip()
            self._conclude(reply, text)

    # Figures

    def _after_computing(self, last: CallFinished) -> str:
        """Arrange the next step; or return why there is none."""
        if not last.result.failed and (self._failed_tries > 2 or not is_doubtful(last.result.text)):
            self._begin_here()
            self._lead = self._goal.lead_after_computing()
            return ""
        self._failed_tries += 1
        self._lead, error = "python", gist(last.result.text)
        if not self._has_tries_left():
            return f"I could not compute this. The last try ended in:\n```\n{error}\n```"
        # Shown its own code, a small model copies it, or builds on names that are gone.
        self._errors[error] = None
        self._tell("\n".join(["Tries that did not work ended in:", *self._errors]), forget=True)
        return ""

    def _ignores_the_result(self, answer: str) -> bool:
        """A small model may answer from the table's profile, or talk about its code."""
        computed = evidence.computations(self._turn) if self._small and self._goal.lead == "python" else []
        if not computed or computed[-1].result.displays or computed[-1].result.images:
            return False
        output = computed[-1].result.text
        stated, unfounded = claims.figures(answer), claims.invented(answer, [output], has_computed=False)
        return bool(claims.figures(output)) and len(stated) == len(unfounded)

    def _send_back(self, reply: Reply, claim: str, figures: list[claims.Figure]) -> Rejected:
        self._has_sent_back = True
        if claim:
            self._lead = "" if self._checker.has_changed else self._goal.lead
            self._tell(f"Your answer was not shown. It said {claim}. Do the work, or say what is so.")
            return Rejected(f"The answer said {claim}", reply=reply)
        self._lead = "python"
        # A small model would print the very figures that it is told of.
        which = "figures" if self._small else ", ".join(figure.text for figure in figures[:8])
        self._tell(f"Your answer was not shown: no result has its {which}. Compute and print every figure.")
        return Rejected("The answer had figures that no code has computed", reply=reply)

    def _without(self, answer: str, figures: list[claims.Figure]) -> str:
        if not (computed := evidence.computations(self._turn)):
            return "I could not compute this. The model's answer is left out: no code produced its figures."
        output = clipped(computed[-1].result.text, 1_000)
        return f"{claims.without(answer, figures)}\n\nThe code printed:\n```text\n{output}\n```"

    # Changes

    async def _after_editing(self, finished: Sequence[CallFinished]) -> None:
        refusals = "\n".join(each.result.text for each in finished if each.result.failed)
        if not refusals:
            await self._checker.run_if_due()
        failure = Verdict("The edit", math.inf, refusals) if refusals else self._checker.failure
        if not failure:
            self._begin_here()
            await self._after_progress()
        elif await self._try_again(failure):
            self._emit(Notice(f"{failure}. Trying again."))
        else:
            self._conclude(Reply(await self._give_up(failure)))

    async def _after_progress(self) -> None:
        """A small model stops after one file, so it is reminded of the others that the prompt names."""
        context, verdict = self._context, self._checker.verdict
        changed = context.undo.changed()
        named = map(context.resolve, find_named(self._goal.intent.files, self._goal.names))
        left = [path for path in named if path.suffix in SOURCE_FILES and not is_test_file(path)]
        left = [path for path in (*self._goal.to_create, *left) if path not in changed]
        if verdict and (verdict.is_of_tests or not left):
            self._tell(f"{verdict}. If nothing is left to do, say in a sentence what you changed.")
        elif left and not self._left:
            self._lead, self._left = "finish", (context.name(left[0]),)
            moves = await self._placer.moves_left(left[0])
            self._tell(" ".join([f"Now make the changes that the task needs in {self._left[0]}.", *moves]))
        elif modules := self._checker.untried_modules():
            self._lead, self._to_try = "python", modules
            self._tell(trial.REQUEST)

    async def _after_trying(self, tried: Trial, result: ToolResult) -> None:
        await self._take_back()  # the files that it made to try the code on
        if not result.failed or tried.shows_a_fault(result.text):
            self._checker.verdict, self._checker.is_due = Verdict.of(TRIED, result), False
        if failure := self._checker.failure:
            self._lead = "diagnose"
            self._tell(f"{failure.report(brief=True)}\nFind the cause, and fix it.", forget=True)
            self._emit(Notice(f"{failure}. Trying again."))
        else:
            self._tell("Say in a sentence what you changed.", forget=True)
        self._begin_here()

    async def _try_again(self, failure: Verdict) -> bool:
        """Arrange another try, if one is left: from here while each gets further, and else afresh."""
        self._failed_tries += 1
        if not self._has_tries_left():
            return False
        has_progressed = failure.failures < self._to_beat and not self._checker.has_changed_tests
        if self._small and not has_progressed and await self._take_back():
            self._to_beat, (self._lead, advice) = self._start.failures, next(self._approaches)
            mistake = f"Another try ended in:\n{gist(failure.output)}\n" * math.isinf(failure.failures)
            self._tell(f"{mistake}{advice}".strip(), forget=True)
        else:
            self._to_beat, self._lead = failure.failures, "diagnose"
            self._tell(f"After your change, {failure.report(brief=self._small)}\nFind the cause, and fix it.")
        return True

    def _has_tries_left(self) -> bool:
        is_cheap = self._small and sum(reply.usage.output for reply in self._turn.replies) < SMALL_TOKENS
        return self._failed_tries < (SMALL_TRIES if is_cheap else TRIES)

    async def _give_up(self, failure: Verdict) -> str:
        if self._small and failure.failures > self._start.failures:
            await self._take_back()
        context = self._context
        changed = captions.file_list(context.undo.changed(), context.root)
        remains = f"My changes to {changed} remain; `undo` takes them back."
        report = (self._checker.failure or failure).report(brief=True)
        return f"I could not get this to work. {report}\n{remains if changed else 'No edit of mine remains.'}"

    async def _take_back(self) -> bool:
        if not await self._context.undo.retract(self._start.changes):
            return False
        self._context.reads.clear()
        self._context.reads.update(self._start.reads.snapshot())
        self._checker.rewind()
        return True

    def _begin_here(self) -> None:
        """Later tries go back no further than this."""
        self._checker.mark()
        verdict, context = self._checker.verdict, self._context
        self._to_beat = verdict.failures if verdict else math.inf
        changes = context.undo.count()
        self._start = _Start(
            len(self._turn.messages),
            changes,
            context.reads.snapshot(),
            context.bindings.copy(),
            self._to_beat,
        )
        self._errors: dict[str, None] = {}

    def _tell(self, text: str, *, forget: bool = False) -> None:
        """With `forget`, the try leaves the model's view. A compaction counts messages, and so keeps it."""
        keep = self._start.messages if forget and not self._turn.compactions else None
        if forget:
            self._context.bindings[:] = self._start.bindings
        if forget and keep is None and self._lead != "python":
            text = f"That did not work, and your changes were taken back. {text}"
        self._conversation.add(self._turn, "feedback", text=text, keep=keep)

    def _conclude(self, reply: Reply, correction: str = "") -> None:
        self.is_over = True
        is_corrected = correction not in ("", reply.text)
        self._emit(Replied(replace(reply, text=correction, native=None) if is_corrected else reply))
