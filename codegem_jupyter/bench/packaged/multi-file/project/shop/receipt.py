"""What the customer takes home."""


def receipt(cart):
    lines = [_line(f"{quantity} x {name}", price * quantity) for name, price, quantity in cart.items]
    lines.append(_line("Total", cart.total()))
    return "\n".join(lines)


def _line(label, cents):
    return f"{label}: {cents / 100:.2f}"
