"""Which conversation a prompt belongs to."""

from dataclasses import dataclass

from codegem_jupyter.sessions import directory
from codegem_jupyter.sessions.conversation import Conversation

SIDE = "@"  # joins the names of a main conversation and a model, to name a side conversation


@dataclass(frozen=True)
class Situation:
    current: Conversation
    model: str  # as the settings and flags have it
    default_model: str  # what the project uses where that is empty
    home: Conversation | None  # where the cell ran before this kernel started, on its first run here
    session: str | None  # the conversation that the user named
    is_other_model: bool  # a flag names another model than the current conversation's
    anew: bool
    has_moved_on: bool  # from the conversations that cells had before this kernel started


@dataclass(frozen=True)
class Route:
    """Conversations, by name."""

    saved_in: str  # may hold the cell's earlier answer
    current: str  # where later prompts go
    target: str  # takes this prompt; empty for a new one, which then becomes current


def route(now: Situation) -> Route:
    current, is_aside = now.current, bool(now.session) or now.is_other_model
    home = now.home if now.home and now.home.accepts(now.model) else None
    if is_aside:
        side = f"{current.name.partition(SIDE)[0]}{SIDE}{directory.slug(now.model)}"
        return Route(home.name if home else "", current.name, home.name if home else now.session or side)
    if home and home is not current:
        has_lost_its_model = SIDE in home.name and not now.model
        if has_lost_its_model or (now.has_moved_on and not now.anew):
            home = None
        # Go on there, unless later prompts would reach a model that the user has left.
        elif home.accepts(now.model or now.default_model) or home.model == current.model:
            current = home
    goes_on = current.accepts(now.model) and not (now.anew and current.turns)
    return Route(home.name if home else "", current.name, current.name if goes_on else "")
