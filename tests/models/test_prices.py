import pytest

from codegem_jupyter.messages import Usage
from codegem_jupyter.models.prices import cost

USAGE = Usage(prompt=100_000, output=10_000)


@pytest.mark.parametrize("provider", ["gemini", "vertex"])
def test_thinking_is_billed_as_output_and_cached_tokens_cost_less(provider):
    model = f"{provider}/gemini-4-hydrogen"
    assert cost(model, Usage(100_000, output=4_000, thinking=6_000)) == cost(model, USAGE)
    assert 0 < cost(model, Usage(100_000, 10_000, cached=90_000)) < cost(model, USAGE)


@pytest.mark.parametrize(
    "model", ["gemini/gemini-unheard-of", "openai/any", "ollama/big:cloud", "replay/a.json"]
)
def test_an_unknown_price_is_not_zero(model):
    assert cost(model, USAGE) is None


def test_the_users_own_hardware_costs_nothing():
    assert cost("ollama/gemma4:e4b", USAGE) == cost("embedded/gemma-4-e2b", USAGE) == 0
