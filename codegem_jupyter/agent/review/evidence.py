"""What a conversation has really shown, against which an answer's claims are held."""

import re
from collections.abc import Iterable, Sequence

from codegem_jupyter.agent.review import claims
from codegem_jupyter.events import CallFinished
from codegem_jupyter.sessions.turn_record import TurnRecord
from codegem_jupyter.tools.arguments import validated
from codegem_jupyter.tools.python.cures import MADE_UP
from codegem_jupyter.tools.python.tool import Python
from codegem_jupyter.tools.toolbox import traits

_MAY_TEST = re.compile(r"test|assert|check|\b(?:make|tox|nox)\b")


def calls_of(turns: Iterable[TurnRecord]) -> list[CallFinished]:
    return [each for turn in turns for each in turn.calls]


def computations(turn: TurnRecord) -> list[CallFinished]:
    """The commands of `turn` that worked, on anything but data that the model made up."""
    commands = (each for each in turn.calls if traits(each.call.name).effect == "runs")
    return [each for each in commands if not each.result.failed and MADE_UP not in each.result.text]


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
    acted = (each for each in calls if traits(each.call.name).effect != "reads" and not each.result.failed)
    if claims.says_it_changed(answer) and not any(acted):
        return "that something was changed, but nothing was"
    return ""


def _tests_have_passed(calls: Sequence[CallFinished]) -> bool:
    for each in reversed(calls):
        if each.result.diff:
            return False
        if traits(each.call.name).effect != "reads" and _MAY_TEST.search(f"{each.call.arguments}"):
            return not each.result.failed
    return False


def as_cells(turn: TurnRecord) -> list[str]:
    """The Python that worked and was not given up, a cell for each call."""
    cells = []
    for each in computations(turn):
        if traits(each.call.name) is Python and each.result in turn.messages:
            code = re.sub(r"\A# ?unconfined:.*\n", "", validated(Python, each.call)["code"].strip())
            # Where the cells must be joined into one, their plots would otherwise be joined too.
            is_open = each.result.images and "plt." in code and ".show(" not in code
            cells.append(f"{code}\nplt.show()" if is_open else code)
    return cells
