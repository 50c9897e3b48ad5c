"""A turn's first message: the prompt, and all that the model is told with it."""

from collections.abc import Sequence

from codegem_jupyter.agent.context import attachments, skills
from codegem_jupyter.agent.context.handover import Handover, project_files
from codegem_jupyter.agent.context.kernel_context import KernelContext
from codegem_jupyter.agent.context.system_prompt import system_prompt
from codegem_jupyter.agent.intent import read_intent
from codegem_jupyter.agent.prompt import Prompt
from codegem_jupyter.agent.review.checks import Verdict, gist
from codegem_jupyter.agent.review.goal import Goal, tables_meant
from codegem_jupyter.messages import UserMessage
from codegem_jupyter.sessions.turn_record import TurnRecord
from codegem_jupyter.text import digest
from codegem_jupyter.workspace.context import TurnContext


class Opening:
    """It needs no model, so that it can be built again to check a saved answer."""

    def __init__(self, context: TurnContext, parent: TurnRecord | None, *, small: bool) -> None:
        self._context, self._parent, self._small = context, parent, small

    async def build(self, prompt: Prompt, first_system: str, news: Sequence[str]) -> None:
        """Set `request`, `goal`, and `told` for the log."""
        context, known = self._context, self._parent.told if self._parent else {}
        skill, mask = skills.invoked(prompt.text, context.root), context.secrets.mask
        asked = f"{skill.body}\n\n{''.join(prompt.text.split(None, 1)[1:])}".strip() if skill else prompt.text
        intent = read_intent(asked.replace("@", ""))
        attached = self.attached = await attachments.gather(asked, prompt.images, context)
        tables = tables_meant(asked, intent, context.variables, known.get("tables", ()))
        for name in tables:
            if name not in attached.variables and context.settings.share_values:
                await attachments.add_unmarked_table(name, context.variables[name], context, attached)
        names, has_data = await project_files(context), bool(tables) or attached.has_data
        self.goal = Goal.of(intent, names, context, has_data=has_data, failed_cell=prompt.failed_cell)
        is_brief = self.goal.is_about_data and self._small
        kernel = KernelContext(context, known, asked, attached.variables, brief=is_brief)
        instructions = newer_instructions(context, known.get("system", digest(first_system)))
        sections = [instructions, *news, kernel.text, *attached.texts, prompt.context]
        text = mask("\n\n".join(filter(None, sections)))
        plain = mask(attached.plain) if attached.plain != prompt.text else ""
        self.request = UserMessage(mask(prompt.text), text, tuple(attached.images), plain)
        self.told = kernel.told | prompt.digests(context.secrets) | {"news": list(news), "tables": tables}
        self.told.update(system=digest(system_prompt(context)), small=self._small, limit=context.output_limit)

    async def handover(self, verdict: Verdict | None) -> str:
        """The files that the model would fetch first, and what the first run of the check showed."""
        goal, handover = self.goal, Handover(self._context, self.goal.names, small=self._small)
        is_about_code = goal.intent.names_code or goal.is_about_work
        is_about_code &= not (goal.is_about_data or goal.failed_cell)
        query = f"{self.request.prompt} {gist(verdict.output) if verdict else ''}"
        wanted = handover.in_traceback(self.request.context) if goal.failed_cell else goal.intent.files
        wanted = (*wanted, *filter(None, [goal.notebook]))
        await handover.gather(wanted, query, self.attached.files, searches=is_about_code)
        listing = handover.listing() if is_about_code or handover.texts else ""
        if self._parent and any(listing in each.request.context for each in self._parent.lineage()):
            listing = ""
        sections = [listing, *handover.texts, verdict.report(brief=self._small) if verdict else ""]
        return self._context.secrets.mask("\n\n".join(filter(None, sections)))


def newer_instructions(context: TurnContext, known: str) -> str:
    """A conversation keeps its first system prompt, so edited instructions travel with a prompt."""
    system = system_prompt(context)
    return "" if known == digest(system) else f"Your instructions have changed. They now read:\n{system}"
