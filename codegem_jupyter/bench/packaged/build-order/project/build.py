class CycleError(Exception):
    """Targets need each other."""


def build_order(needs):
    """A list of all targets, each after those that it needs.

    `needs` maps a target to a list of targets, and is left unchanged. A target that occurs only in such a
    list needs nothing. Whenever several could come next, the first in the alphabet does. If no order is
    possible, raises CycleError. Chains may be thousands of targets long.
    """
    raise NotImplementedError
