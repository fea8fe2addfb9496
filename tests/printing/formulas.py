"""Runs the text that `pp` gives."""

import ast

import numpy as np

import symgrad
import symgrad.tensor as st

NAMES = {
    name: getattr(module, name)
    for module in (st.nnet, st.special, st.linalg, st)
    for name in module.__all__
} | {"Lop": symgrad.Lop, "ifelse": symgrad.ifelse}


def run(text, names, outputs=1):
    """The values of the last lines, after those before them have run."""
    statements, scope = ast.parse(text).body, dict(names)
    exec(compile(ast.Module(statements[:-outputs], []), "<formula>", "exec"), scope)
    return [eval(ast.unparse(item), scope) for item in statements[-outputs:]]


def evaluated(outputs, values):
    outputs = [st.as_tensor_variable(item) for item in outputs]
    return symgrad.function([*values], outputs, "FAST_COMPILE", on_unused_input="ignore")(
        *values.values()
    )


def by_text(text, values, outputs=1):
    """`values` maps variables that have names to arrays."""
    return evaluated(run(text, NAMES | {x.name: x for x in values}, outputs), values)


def by_eager_text(text, values, outputs=1):
    """For a text with loops, whose functions are then called on arrays."""

    def eager(function):
        return lambda *given, **options: np.array(evaluated([function(*given, **options)], {})[0])

    names = {name: eager(item) if callable(item) else item for name, item in NAMES.items()}
    return run(text, names | {x.name: value for x, value in values.items()}, outputs)
