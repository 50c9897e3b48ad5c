"""What the panel shows around the conversation: its title, model, mode and meter."""

from codegem_jupyter.agent import Agent
from codegem_jupyter.jupyter.assistant import Assistant
from codegem_jupyter.messages import JSONObject
from codegem_jupyter.models.choice import remembered_model
from codegem_jupyter.text import one_line


def model_of(assistant: Assistant) -> str:
    """The model that the next prompt goes to; empty where that is still open."""
    return assistant.settings().model or assistant.current.model or remembered_model(assistant.root)


class Status:
    def __init__(self, assistant: Assistant) -> None:
        self._assistant = assistant
        self._costs: dict[tuple[str, int, int], float | None] = {}

    def read(self) -> JSONObject:
        agent = self._assistant.current
        turns = agent.turns
        last_reply = next((turn.replies[-1] for turn in reversed(turns) if turn.replies), None)
        return {
            "title": one_line(turns[0].prompt, 80) if turns else "",
            "model": model_of(self._assistant),
            "mode": self._assistant.settings().mode,
            "tokens": last_reply.usage.prompt + last_reply.usage.output if last_reply else 0,
            "window": agent.window_tokens,
            "cost": self._cost(agent),
            "linked": self._assistant.editor.link is not None,
        }

    def _cost(self, agent: Agent) -> float | None:
        """Of all branches, since all were paid for. A turn is priced again only when it has grown."""
        costs = []
        for turn in agent.all_turns:
            key = (turn.record.id, len(turn.record.messages), len(turn.record.compactions))
            if key not in self._costs:
                self._costs[key] = turn.cost
            costs.append(self._costs[key])
        return None if None in costs else sum(filter(None, costs))
