"""Rates, in cents."""


def calc(grams):
    return 300 + 50 * (grams // 250)


def calc_tax(cents):
    return cents // 5
