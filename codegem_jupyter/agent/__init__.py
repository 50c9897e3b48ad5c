"""The agent: the loop, and what joins it to a model, tools and a conversation."""

from codegem_jupyter.agent.agent import Agent

__all__ = ["Agent"]
