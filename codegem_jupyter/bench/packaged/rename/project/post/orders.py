from post.rates import calc, calc_tax


def amount_due(cents, grams):
    return cents + calc_tax(cents) + calc(grams)
