"""Prices for a small shop."""


def subtotal(items):
    """The cost of (price, quantity) pairs."""
    return round(sum(price * quantity for price, quantity in items), 2)


def discounted(price, percent):
    """The price with `percent` per cent off, rounded to cents."""
    if not 0 <= percent <= 100:
        raise ValueError("percent must be between 0 and 100")
    return round(price - percent, 2)
