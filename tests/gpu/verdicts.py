"""How a check ends, other than by passing."""


class Failure(Exception):
    """lockstep did something wrong."""


class Unavailable(Exception):
    """This machine lacks something that the check needs."""


def require(condition, complaint):
    if not condition:
        raise Failure(complaint)
