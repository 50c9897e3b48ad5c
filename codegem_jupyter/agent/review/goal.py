"""What a turn is to achieve, as far as the prompt, the kernel and the project make it plain."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePath

from codegem_jupyter.agent.context.handover import find_named
from codegem_jupyter.agent.intent import DATA_FILES, SOURCE_FILES, Intent, is_test_file
from codegem_jupyter.agent.review import checks
from codegem_jupyter.messages import Lead
from codegem_jupyter.variables.profiles import columns_named
from codegem_jupyter.variables.tables import is_table
from codegem_jupyter.workspace.context import TurnContext

MOST_TEST_FILES, MOST_TABLES = 5, 3


@dataclass(frozen=True)
class Goal:
    intent: Intent
    names: Sequence[str]  # of the project's files
    command: str  # the check
    notebook: str  # or else a clean run of this
    failed_cell: str
    is_about_data: bool
    may_act: bool
    lead: Lead  # the first step, where it needs no judgement
    to_create: Sequence[Path]

    @classmethod
    def of(
        cls, intent: Intent, names: Sequence[str], context: TurnContext, *, has_data: bool, failed_cell: str
    ) -> "Goal":
        suffixes = {PurePath(name).suffix.lower() for name in intent.files}
        missing = [context.resolve(name) for name in intent.files if not find_named([name], names)]
        to_create = [path for path in missing if not path.exists()] if intent.creates else []
        command = intent.command or _test_command(intent, names)
        notebook = _notebook(intent, names, context) if intent.wants_clean_run and not command else ""
        has_code = bool(suffixes & SOURCE_FILES or command or notebook or failed_cell)
        changes_code = has_code and (intent.edits or bool(to_create))
        is_about_data = not changes_code and (has_data or bool(suffixes & DATA_FILES))
        may_act = context.settings.mode != "read-only"
        lead: Lead = ""
        if is_about_data:
            may_act = may_act and (context.settings.share_values or not has_data)
            lead = "" if intent.explains else "python"
        elif changes_code or to_create or (intent.edits and (intent.files or intent.names_code)):
            lead = "write"
        lead = lead if may_act else ""
        return cls(intent, names, command, notebook, failed_cell, is_about_data, may_act, lead, to_create)

    @property
    def is_about_work(self) -> bool:
        intent = self.intent
        return intent.edits or intent.names_tests or bool(self.command or self.to_create)

    def lead_after_computing(self) -> Lead:
        is_missing = (not path.exists() and path.suffix not in DATA_FILES for path in self.to_create)
        return "write" if any(is_missing) else ""


def _notebook(intent: Intent, names: Sequence[str], context: TurnContext) -> str:
    named = [name for name in find_named(intent.files, names) if name.endswith(".ipynb")]
    return next(iter(named), context.name(context.notebook) if context.notebook else "")


def _test_command(intent: Intent, names: Sequence[str]) -> str:
    """For a prompt that speaks of tests and names no command: those that it names, or all of a few."""
    tests = [name for name in find_named(intent.files, names) if is_test_file(PurePath(name))]
    tests = tests or [name for name in names if is_test_file(PurePath(name))]
    is_meant = intent.names_tests and intent.names_failure
    return checks.command_for(tests) if is_meant and 0 < len(tests) <= MOST_TEST_FILES else ""


def tables_meant(
    prompt: str, intent: Intent, variables: Mapping[str, object], earlier: Sequence[str]
) -> list[str]:
    """The tables that a prompt is about: by name, by a column's name, or as a follow-up on `earlier` ones."""
    tables = [name for name, value in reversed(list(variables.items())) if is_table(value)]
    words = set(re.findall(r"\w\w+", prompt))
    if (named := [name for name in tables if name in words]) or not intent.counts:
        return named[:MOST_TABLES]
    by_column = [name for name in tables if columns_named(variables[name], prompt)]
    followed = [name for name in earlier if name in tables]
    newest = tables[:1] if {"data", "dataset", "table", "rows"} & words else []
    return ([name for name in followed if name in by_column] or by_column or followed or newest)[:MOST_TABLES]
