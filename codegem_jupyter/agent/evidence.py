"""What a conversation has really shown, against which an answer's claims are held."""

import re
from collections.abc import Iterable, Sequence

from codegem_jupyter.agent import claims
from codegem_jupyter.events import CallFinished
from codegem_jupyter.sessions.turn_record import TurnRecord
from codegem_jupyter.workspace.runner.cures import MADE_UP

_MAY_TEST = re.compile(r"test|assert|check|\b(?:make|tox|nox)\b")


def calls_of(turns: Iterable[TurnRecord]) -> list[CallFinished]:
    return [event for turn in turns for event in turn.events if isinstance(event, CallFinished)]


def computations(turn: TurnRecord) -> list[CallFinished]:
    """The commands of `turn` that worked, on anything but data that the model made up."""
    return [
        each
        for each in calls_of([turn])
        if each.call.name in ("python", "bash") and not each.result.failed and MADE_UP not in each.result.text
    ]


def invented_figures(answer: str, turn: TurnRecord) -> list[claims.Figure]:
    turns, computed = turn.lineage(), computations(turn)
    texts = [past.request.text for past in turns]
    texts += [each.result.text for each in calls_of(turns) if MADE_UP not in each.result.text]
    texts += [str(each.call.arguments) for each in computed]  # such as a threshold that it chose
    return claims.invented(answer, texts, has_computed=any(map(computations, turns)))


def false_claim(answer: str, turn: TurnRecord) -> str:
    """What `answer` says has happened, and has not."""
    calls = calls_of(turn.lineage())
    if claims.says_tests_pass(answer) and not _tests_have_passed(calls):
        return "that the tests pass, but no run since the last change shows that"
    acted = (each for each in calls if each.call.name not in ("read", "search") and not each.result.failed)
    if claims.says_it_changed(answer) and not any(acted):
        return "that something was changed, but nothing was"
    return ""


def _tests_have_passed(calls: Sequence[CallFinished]) -> bool:
    for each in reversed(calls):
        if each.result.diff:
            return False
        if each.call.name not in ("read", "search") and _MAY_TEST.search(f"{each.call.arguments}"):
            return not each.result.failed
    return False
