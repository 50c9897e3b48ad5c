"""What the panel shows around the conversation: its title, model, mode and meter."""

from codegem_jupyter.agent import Agent
from codegem_jupyter.agent.approvals import in_force
from codegem_jupyter.agent.turn import Turn
from codegem_jupyter.jupyter.state import KernelState
from codegem_jupyter.messages import JSONObject
from codegem_jupyter.sessions.turn_record import TurnRecord
from codegem_jupyter.text import one_line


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
        last_reply = next((turn.replies[-1] for turn in reversed(turns) if turn.replies), None)
        costs = [*self._earlier_costs.values(), *(turn.cost for turn in turns[-1:])]
        return {
            "title": one_line(agent.conversation.title, 80),
            "model": self.carried_model() or self._state.pool.model,
            "mode": in_force(self._state.pool.settings().mode, self._state.pool.root)[0],
            "tokens": last_reply.context_tokens if last_reply else 0,
            "window": agent.window_tokens,
            "cost": None if None in costs else sum(filter(None, costs)),
            "allowed": [
                *({"name": it, "label": f"{it} runs unasked"} for it in sorted(host.trusted)),
                *({"name": str(it), "label": f"May read {it}"} for it in sorted(host.granted)),
            ],
            "notebook": str(self._state.editor.running),
            "linked": self._state.editor.link is not None,
        }

    def carried_model(self) -> str:
        """That of the conversation in sight, if it has outlived a restart and the default is another."""
        pool = self._state.pool
        conversation = pool.current.conversation
        return "" if "model" in pool.config or conversation.accepts(pool.model) else conversation.model

    def _take_stock(self, agent: Agent) -> None:
        self._head, self._turns = agent.conversation.head, agent.turns
        earlier = {turn.record.id: turn for turn in agent.all_turns if turn.record is not self._head}
        known = self._earlier_costs
        known |= {key: turn.cost for key, turn in earlier.items() if key not in known}
        self._earlier_costs = {key: known[key] for key in earlier}
