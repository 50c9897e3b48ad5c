"""What the panel shows around the conversation: its title, model, mode and meter."""

from codegem_jupyter.agent import Agent
from codegem_jupyter.agent.approvals import in_force
from codegem_jupyter.agent.pool import AgentPool
from codegem_jupyter.agent.turn import Turn
from codegem_jupyter.jupyter.state import KernelState
from codegem_jupyter.messages import JSONObject
from codegem_jupyter.sessions.turn_record import TurnRecord
from codegem_jupyter.text import one_line


def carried_model(pool: AgentPool) -> str:
    """That of the conversation in sight, if it has outlived a restart and the default is another."""
    conversation = pool.current.conversation
    return "" if "model" in pool.config or conversation.accepts(pool.model) else conversation.model


class Status:
    """Read several times a turn, so the whole conversation is gone through only when a turn has begun."""

    def __init__(self, state: KernelState) -> None:
        self._state = state
        self._head: TurnRecord | None = None
        self._turns: list[Turn] = []
        self._earlier_costs: dict[str, float | None] = {}  # on all branches, since all were paid for

    def read(self) -> JSONObject:
        agent, host = self._state.pool.current, self._state.pool.host
        if agent.conversation.head is not self._head:
            self._take_stock(agent)
        turns = self._turns
        sizes = (reply.context_tokens for turn in reversed(turns) for reply in reversed(turn.replies))
        costs = [*self._earlier_costs.values(), *(turn.cost for turn in turns[-1:])]
        return {
            "title": one_line(agent.conversation.title, 80),
            "model": carried_model(self._state.pool) or self._state.pool.model,
            "mode": in_force(self._state.pool.settings().mode, self._state.pool.root)[0],
            "tokens": next(filter(None, sizes), 0),  # a reply that was cut short has no count
            "window": agent.window_tokens,
            "cost": None if None in costs else sum(filter(None, costs)),
            "allowed": [
                *({"name": it, "label": f"{it} runs unasked"} for it in sorted(host.trusted)),
                *({"name": str(it), "label": f"May read {it}"} for it in sorted(host.granted)),
            ],
            "notebook": str(self._state.editor.running),
            "linked": self._state.editor.link is not None,
        }

    def _take_stock(self, agent: Agent) -> None:
        self._head, self._turns = agent.conversation.head, agent.turns
        earlier = {turn.record.id: turn for turn in agent.all_turns if turn.record is not self._head}
        known = self._earlier_costs
        known |= {key: turn.cost for key, turn in earlier.items() if key not in known}
        self._earlier_costs = {key: known[key] for key in earlier}
