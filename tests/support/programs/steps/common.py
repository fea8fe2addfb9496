"""What the steps share."""


def step(weight=1, rounds=False):
    """A step `rounds` if a back end may differ in the last bit, even where the result is simple."""

    def mark(function):
        function.weight, function.rounds = weight, rounds
        return function

    return mark


def numeric(x):
    return x.astype("int32") if x.dtype == "bool" else x


def some_axes(p, x):
    return tuple(axis for axis in range(x.variable.ndim) if p.chance(0.5)) or None
