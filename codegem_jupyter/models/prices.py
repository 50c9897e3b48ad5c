"""What tokens cost, from the price list that comes with genai-prices."""

from codegem_jupyter.messages import Usage
from codegem_jupyter.models.providers import EMBEDDED, PROVIDERS, is_cloud_tag


def cost(model: str, usage: Usage) -> float | None:
    """An estimate in US dollars for one reply, or `None` where the price is unknown.

    Some prices rise with the length of the prompt, so add up the costs of replies, not their tokens.
    """
    prefix, _, name = model.partition("/")
    provider = (PROVIDERS | {EMBEDDED.name: EMBEDDED}).get(prefix)
    if provider is None or provider.is_generic or is_cloud_tag(name):
        return None
    if not provider.hosted:
        return 0.0
    import genai_prices

    tokens = genai_prices.Usage(
        input_tokens=usage.prompt,
        cache_read_tokens=min(usage.cached, usage.prompt),
        output_tokens=usage.output + usage.thinking,
    )
    try:
        return float(genai_prices.calc_price(tokens, name, provider_id="google").total_price)
    except LookupError:
        return None
