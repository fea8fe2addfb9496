"""Walking and comparing graphs. Nothing here recurses, as a graph may be very deep."""

from __future__ import annotations

from collections.abc import Container, Hashable, Iterable, Iterator, Sequence, Sized

from symgrad.core.variable import Apply, Constant, Variable, toposort


def ancestors(
    graphs: Iterable[Variable], blockers: Container[Variable] | None = None
) -> Iterator[Variable]:
    """Each variable that `graphs` depend on, themselves included. It stops at `blockers`."""
    seen: set[Variable] = set()
    blockers = set(blockers) if isinstance(blockers, list | tuple) else blockers
    stack = [graphs] if isinstance(graphs, Variable) else list(graphs)[::-1]
    while stack:
        if (variable := stack.pop()) not in seen:
            seen.add(variable)
            yield variable
            if variable.owner and not (blockers and variable in blockers):
                stack.extend(variable.owner.inputs[::-1])


def graph_inputs(
    graphs: Iterable[Variable], blockers: Container[Variable] | None = None
) -> Iterator[Variable]:
    """The ancestors that no node computes: inputs, constants and shared variables."""
    return (variable for variable in ancestors(graphs, blockers) if variable.owner is None)


def constant_key(constant: Constant) -> Hashable:
    # Bytes tell -0.0 from 0.0, and find NaN equal to itself.
    return constant.dtype, constant.data.shape, constant.data.tobytes()


def equal_computations(
    xs: Sequence[Variable], ys: Sequence[Variable], in_xs: Sequence[Variable] = (),
    in_ys: Sequence[Variable] = (),
) -> bool:  # fmt: skip
    """Whether two lists of graphs apply equal ops to the same inputs, or `in_xs` for `in_ys`."""
    numbers: dict[Hashable, int] = {}

    def number(outputs: Sequence[Variable], inputs: Sequence[Variable]) -> list[object]:
        found: dict[Variable, object] = {
            item: (index, item.type) for index, item in enumerate(inputs)
        }

        def of(variable: Variable) -> object:
            if variable not in found and isinstance(variable, Constant):
                found[variable] = constant_key(variable)
            return found.get(variable, variable)

        for node in toposort(outputs, set(inputs)):
            key = numbers.setdefault((node.op, *map(of, node.inputs)), len(numbers))
            found.update({output: (key, output.index) for output in node.outputs})
        return [of(output) for output in outputs]

    return number(xs, in_xs) == number(ys, in_ys)


def connections(node: Apply) -> list[list[bool]]:
    pattern = node.op.connection_pattern(node)
    counts = [len(row) if isinstance(row, Sized) else None for row in pattern]
    if counts != [len(node.outputs)] * len(node.inputs):
        raise ValueError(
            f"connection_pattern of {node.op} must give a list for each of its {len(node.inputs)} "
            f"inputs, with a bool for each of its {len(node.outputs)} outputs"
        )
    return pattern
