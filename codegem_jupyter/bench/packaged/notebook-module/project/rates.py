def net(gross, *, tax_percent):
    """Pay after tax. `tax_percent` runs from 0 to 100."""
    return gross * (100 - tax_percent) / 100
