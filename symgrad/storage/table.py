"""The names that ops have in files, with the fields and operands that each may have.

The names and their meanings are fixed for good: if an op changes, its row must still read them.
Primitives trust the functions that build them, and a file is none of those, so the rows say again
what those functions ensure.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from symgrad.control.custom import Custom, NoTangent
from symgrad.control.loop import Scan
from symgrad.core.errors import GradNotImplementedError, GradUndefinedError
from symgrad.core.types import DTYPES, is_float, is_integer
from symgrad.core.variable import Variable
from symgrad.ops import (
    checks,
    choice,
    convolution,
    ctc,
    diagonals,
    display,
    gathering,
    gradient_control,
    products,
    random,
    reductions,
    running,
    searching,
    slicing,
    softmax,
    sorting,
    sparse_blocks,
    views,
    windows,
)
from symgrad.ops.linalg import (
    exponential,
    functions,
    inverses,
    matrices,
    orthogonal,
    ties,
    triangular,
)

Test = Callable[..., Any]

ELEMENTWISE = frozenset(
    """
    to_bool to_int8 to_int16 to_int32 to_int64 to_uint8 to_uint16 to_uint32 to_uint64 to_float32
    to_float64 identity add subtract multiply divide floor_divide remainder negative absolute sign
    reciprocal square sqrt floor ceil trunc rint masked_multiply masked_divide log power equal
    not_equal less less_equal greater greater_equal isnan isinf isfinite bitwise_and bitwise_or
    bitwise_xor invert left_shift right_shift logical_and logical_or logical_xor logical_not where
    maximum minimum clip relu hypot exp exp2 expm1 log2 log10 log1p sigmoid softplus sigmoid_minus
    logaddexp sin cos tan arcsin arccos arctan arctan2 sinh cosh tanh arcsinh arccosh arctanh
    log1mexp logit erf erfc erfinv ndtr erfcx_ratio erfcx log_ndtr_slope log_ndtr polygamma digamma
    gammaln gamma xlogy xlog1py selected divide_or_zero magnitude log_cosh log_erfc log_erfcx
    log_softplus weighted_exp finite_sign log_abs exponent_shift
    """.split()
)
ERRORS: dict[str, type[Exception]] = {
    "ValueError": ValueError,
    "TypeError": TypeError,
    "IndexError": IndexError,
    "OverflowError": OverflowError,
    "LinAlgError": np.linalg.LinAlgError,
    "GradUndefinedError": GradUndefinedError,
    "GradNotImplementedError": GradNotImplementedError,
}

# Each test takes an operand, and the op's first.
_OPERANDS: dict[str, Test] = {
    "any": lambda x, first: True,
    "rows": lambda x, first: x.ndim > 0,
    "floats": lambda x, first: is_float(x.dtype),
    "bools": lambda x, first: x.dtype == "bool",
    "indices": lambda x, first: is_integer(x.dtype),
    "integer": lambda x, first: is_integer(x.dtype) and not x.ndim,
    "truth": lambda x, first: x.dtype == "bool" and not x.ndim,
    "alike": lambda x, first: x.dtype == first.dtype,
    "twin": lambda x, first: (x.dtype, x.ndim) == (first.dtype, first.ndim),
    "matrices": lambda x, first: is_float(x.dtype) and x.dtype == first.dtype and x.ndim > 1,
}


class Row:
    """The last of `operands` may end in *, for any number. `fits` takes the op and the operands."""

    def __init__(self, kind: type, operands: str, fits: Test | None = None, **fields: Test) -> None:
        self.kind, self.fits, self.fields = kind, fits, fields
        tests = [_OPERANDS[word] for word in operands.rstrip("*").split()]
        self.rest = [tests.pop()] if operands.endswith("*") else []
        self.first = tests

    def takes(self, op: Any, inputs: Sequence[Variable]) -> bool:
        tests = self.first + self.rest * (len(inputs) - len(self.first))
        return (
            len(tests) == len(inputs)
            and all(test(x, inputs[0]) for test, x in zip(tests, inputs, strict=True))
            and (self.fits is None or bool(self.fits(op, *inputs)))
        )


def _flag(value: Any) -> bool:
    return type(value) is bool


def _text(value: Any) -> bool:
    return type(value) is str


def _natural(value: Any) -> bool:
    return type(value) is int and 0 <= value < 2**63


def _positive(value: Any) -> bool:
    return _natural(value) and value > 0


def _variable(value: Any) -> bool:
    return isinstance(value, Variable)


def _subject(value: Any) -> bool:
    return bool(re.fullmatch(r"\w+", value))


def _template(value: Any) -> bool:
    """Its only fields are empty braces."""
    return not {"{", "}"} & set(re.sub(r"{{|}}|{}", "", value))


def _among(*choices: Any) -> Test:
    return lambda value: any(type(value) is type(item) and value == item for item in choices)


def _optional(test: Test) -> Test:
    return lambda value: value is None or test(value)


def _each(test: Test, count: int | None = None) -> Test:
    return lambda items: (
        type(items) is tuple and count in (None, len(items)) and all(map(test, items))
    )


def _distinct_axes(axes: Sequence[int], x: Variable) -> bool:
    return len(set(axes)) == len(axes) and all(axis < x.ndim for axis in axes)


def _has_axes(op: Any, x: Variable) -> bool:
    return _distinct_axes(op.axes, x) and list(op.axes) == sorted(op.axes)


def _has_axis(op: Any, x: Variable, *_: Variable) -> bool:
    return op.axis < x.ndim


def _has_layout(op: Any, x: Variable, *bounds: Variable) -> bool:
    wanted = sum(1 if entry is None else sum(entry) for entry in op.layout)
    return len(op.layout) <= x.ndim and wanted == len(bounds)


def _has_indices(op: Any, x: Variable, *indices: Variable) -> bool:
    return op.axis + len(indices) <= x.ndim


def _has_details(op: Any, x: Variable, *others: Variable) -> bool:
    return re.findall(r"{{|}}|{}", op.template).count("{}") <= len(others[2:])


_FLOATS = ("float32", "float64")
# How many parameters each sampler takes, and the dtypes that they may have.
_SAMPLERS = {
    "uniform": (2, _FLOATS),
    "normal": (2, _FLOATS),
    "exponential": (1, _FLOATS),
    "gamma": (2, ["float64"]),
    "beta": (2, ["float64"]),
    "bernoulli": (1, ["float64"]),
    "binomial": (2, ["float64"]),
    "poisson": (1, ["float64"]),
    "integers": (2, ["uint64"]),
}


def _draws(op: Any, state: Variable, *rest: Variable) -> bool:
    (count, dtypes), dtype = _SAMPLERS[op.sampler], rest[0].dtype
    return (
        (state.dtype, state.ndim, op.count) == ("uint64", 1, count)
        and dtype in dtypes
        and [x.dtype for x in rest[:count]] == [dtype] * count
        and all(op.sized and _OPERANDS["integer"](x, state) for x in rest[count:])
    )


def _loops(op: Scan, count: Variable, *operands: Variable) -> bool:
    """The reader sees to the operands' types, and that the inner graph is closed."""
    return (
        len(op.carries) == len(op.updated) == len(op.labels)
        and len(operands) == len(op.inner_inputs) == len(set(op.inner_inputs))
        and len(op.stacked) == len(set(op.stacked))
        and all(type(x) is Variable and x.owner is None for x in op.inner_inputs)
        and all(
            old.dtype == new.dtype and old.type.admits(new.type.shape)
            for old, new in zip(op.carries, op.updated, strict=True)
        )
        and (op.stop is None or _OPERANDS["truth"](op.stop, count))
    )


_axes, _variables, _steps = _each(_natural), _each(_variable), _each(_positive, 2)
_layout, _dtype = _each(_optional(_each(_flag, 3))), _among(*DTYPES)
_edge = _among("zero", "lowest", "cyclic", "none")
_check = {"subject": _subject, "template": _template, "error": _among(*ERRORS.values())}

OPS = {
    "length": Row(views.Length, "any", _has_axis, axis=_natural),
    "broadcast_length": Row(
        views.BroadcastLength, "integer twin", lambda op, x, y: x.dtype == "int64"
    ),
    "dimshuffle": Row(
        views.DimShuffle,
        "any",
        lambda op, x: _distinct_axes([axis for axis in op.pattern if axis != "x"], x),
        pattern=_each(lambda axis: _natural(axis) or _among("x")(axis)),
    ),
    "reshape": Row(views.Reshape, "any integer*"),
    "broadcast_to": Row(views.BroadcastTo, "any integer*", explicit=_flag),
    "sum_to": Row(views.SumTo, "any integer*"),
    "specify_shape": Row(
        views.SpecifyShape, "any integer*", lambda op, x, *_: _distinct_axes(op.axes, x), axes=_axes
    ),
    "arange": Row(views.Arange, "integer integer integer"),
    "slice": Row(slicing.Slice, "any integer*", _has_layout, layout=_layout),
    "update_slice": Row(
        slicing.UpdateSlice,
        "any any integer*",
        lambda op, x, y, *bounds: _has_layout(op, x, *bounds),
        layout=_layout,
        adds=_flag,
    ),
    "concatenate": Row(slicing.Concatenate, "any any*", _has_axis, axis=_natural),
    "gather": Row(gathering.Gather, "any indices indices*", _has_indices, axis=_natural),
    "scatter": Row(
        gathering.Scatter,
        "any any indices indices*",
        lambda op, x, y, *indices: _has_indices(op, x, *indices),
        axis=_natural,
        adds=_flag,
    ),
    "reduce": Row(
        reductions.Reduce,
        "any",
        _has_axes,
        combine=_among("add", "multiply", "maximum", "minimum"),
        axes=_axes,
    ),
    "arg_extreme": Row(
        reductions.ArgExtreme, "any", _has_axes, combine=_among("maximum", "minimum"), axes=_axes
    ),
    "recurrence": Row(reductions.Recurrence, "rows twin"),
    "running": Row(running.Running, "rows", combine=_among("add", "multiply")),
    "logsumexp": Row(softmax.LogSumExp, "floats", _has_axes, axes=_axes),
    "softmax": Row(softmax.Softmax, "floats", _has_axes, axes=_axes),
    "log_softmax": Row(softmax.LogSoftmax, "floats", _has_axes, axes=_axes),
    "matmul": Row(products.MatMul, "rows rows"),
    "eye": Row(diagonals.Eye, "integer integer integer", dtype=_dtype),
    "tri": Row(diagonals.Tri, "integer integer integer", dtype=_dtype),
    "fill_diagonal": Row(
        diagonals.FillDiagonalOffset, "any alike integer", lambda op, x, *_: x.ndim > 1
    ),
    "sort": Row(sorting.Sort, "rows integer"),
    "argsort": Row(sorting.ArgSort, "rows integer"),
    "permute": Row(sorting.Permute, "rows indices integer", inverse=_flag),
    "topk": Row(sorting.TopK, "rows integer", index_dtype=_among(*filter(is_integer, DTYPES))),
    "nonzero": Row(searching.Nonzero, "bools integer", lambda op, x, count: x.ndim == 1),
    "searchsorted": Row(
        searching.SearchSorted,
        "rows alike",
        lambda op, x, values: x.ndim <= values.ndim + 1,
        side=_among("left", "right"),
    ),
    "row_order": Row(searching.RowOrder, "any", lambda op, x: x.ndim == 2),
    "solve": Row(inverses.Solve, "matrices matrices", transposed=_flag),
    "inv": Row(inverses.Inv, "matrices", checked=_flag),
    "slogdet": Row(inverses.Slogdet, "matrices"),
    "det": Row(inverses.Det, "matrices"),
    "cofactors": Row(inverses.Cofactors, "matrices"),
    "cofactor_slope": Row(inverses.CofactorSlope, "matrices matrices"),
    "pivots": Row(matrices.Pivots, "matrices", subject=_subject),
    "solve_triangular": Row(
        triangular.SolveTriangular, "matrices matrices", lower_triangle=_flag, unit_diagonal=_flag
    ),
    "cholesky": Row(triangular.Cholesky, "matrices"),
    "qr": Row(orthogonal.QR, "matrices", complete=_flag),
    "eigh": Row(orthogonal.Eigh, "matrices", vectors=_flag),
    "svd": Row(orthogonal.SVD, "matrices", vectors=_flag, complete=_flag),
    "nan_at_ties": Row(ties.NanAtTies, "floats bools", spares_zeros=_flag),
    "resolvent": Row(
        orthogonal.Resolvent,
        "matrices alike matrices matrices*",
        lambda op, a, values, *rest: values.ndim and len(rest) == (2 if op.symmetric else 4),
        symmetric=_flag,
    ),
    "matrix_function": Row(
        functions.MatrixFunction,
        "matrices any*",
        functions.MatrixFunction.takes,
        symmetric=_flag,
        slots=_each(_among("uu", "uv", "vv")),
        program=_each(lambda step: step[0] in ELEMENTWISE and _each(_natural)(step[1])),
        ranks=_each(_among(0, 1)),
        by=_each(_natural),
    ),
    "pinv": Row(orthogonal.Pinv, "matrices floats"),
    "expm": Row(exponential.Expm, "matrices"),
    "expm_derivative": Row(exponential.ExpmDerivative, "matrices twin twin*"),
    "convolution": Row(
        convolution.Convolution,
        "any twin integer*",
        lambda op, x, y, *integers: (x.ndim, len(integers)) == (4, 2 if op.wanted == 2 else 4),
        wanted=_among(0, 1, 2),
        steps=_steps,
        dilations=_steps,
        groups=_positive,
    ),
    "windows": Row(
        windows.Windows, "any" + " integer" * 8, lambda op, x, *_: x.ndim > 1, edge=_edge
    ),
    "overlay": Row(
        windows.Overlay, "any" + " integer" * 6, lambda op, x, *_: x.ndim > 3, edge=_edge
    ),
    "images2neibs": Row(
        windows.Images2Neibs,
        "any" + " integer" * 4,
        lambda op, x, *_: x.ndim == 4,
        mode=_among("valid", "ignore_borders", "half", "full", "wrap_centered"),
    ),
    "sparse_block_gemv": Row(sparse_blocks.SparseBlockGemv, "any any any indices indices"),
    "sparse_block_outer": Row(sparse_blocks.SparseBlockOuter, "any any any indices indices"),
    "sparse_block_dot": Row(sparse_blocks.SparseBlockDot, "any any indices any indices"),
    "ctc": Row(ctc.CTC, "floats indices indices", with_slopes=_flag),
    "draw": Row(
        random.Draw,
        "any any any*",
        _draws,
        subject=_subject,
        count=_positive,
        sampler=_among(*_SAMPLERS),
        sized=_flag,
        batch_rank=_natural,
    ),
    "drawn": Row(
        random.Drawn,
        "any any*",
        lambda op, x, *parameters: op.count == len(parameters),
        subject=_subject,
        count=_natural,
    ),
    "at_most": Row(checks.AtMost, "any integer integer integer*", _has_details, **_check),
    "precaution": Row(checks.Precaution, "any integer integer integer*", _has_details, **_check),
    "asserted": Row(checks.Asserted, "any bools", _has_details, **_check),
    "print": Row(display.Print, "any", message=_text),
    "zero_grad": Row(gradient_control.ZeroGrad, "any"),
    "disconnected_grad": Row(gradient_control.DisconnectedGrad, "any"),
    "undefined_grad": Row(gradient_control.UndefinedGrad, "any"),
    "grad_clip": Row(gradient_control.GradClip, "any floats floats"),
    "grad_scale": Row(gradient_control.GradScale, "any floats"),
    "no_tangent": Row(NoTangent, "any"),
    "group": Row(
        Custom, "any*", lambda op, *inputs: op.count <= len(inputs), name=_text, count=_positive
    ),
    "truth": Row(choice.Truth, "truth"),
    "ifelse": Row(
        choice.IfElse, "truth any any", lambda op, condition, x, y: _OPERANDS["twin"](x, y)
    ),
    "scan": Row(
        Scan,
        "integer any*",
        _loops,
        carries=_variables,
        items=_variables,
        constants=_variables,
        updated=_variables,
        stacked=_variables,
        labels=_each(_text),
        stop=_optional(_variable),
        name=_text,
        truncation=_optional(_positive),
    ),
}
NAMES = {row.kind: name for name, row in OPS.items()}
