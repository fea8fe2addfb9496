"""The old modules: which names each of their paths holds."""

from __future__ import annotations

import functools
import sys
from collections import OrderedDict
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any, NoReturn

import numpy as np

import symgrad
import symgrad.tensor as st
from symgrad import gradient, graph, printing
from symgrad.compat import (
    layers,
    methods,
    operations,
    programs,
    reductions,
    settings,
    streams,
    tensors,
)
from symgrad.compile.function import Function
from symgrad.core.shared import SharedVariable
from symgrad.core.types import DTYPES, DTypeLike
from symgrad.ops import gradient_control, sorting, windows
from symgrad.tensor.variables import _maker, _prefixed

# Programs compare versions to choose a spelling. These are the ones whose defaults are followed.
VERSIONS = {"theano": "1.0.5", "aesara": "2.9.4"}

Names = dict[str, Any]


def _from(module: ModuleType, names: str | None = None) -> Names:
    """Some of a module's names, where `old=new` renames one, or else all the public ones."""
    pairs = (item.partition("=") for item in (names.split() if names else module.__all__))
    return {old: getattr(module, new or old) for old, _, new in pairs}


def _makers(rank: int) -> Names:
    name = f"tensor{rank}"
    make = _maker(name, (None,) * rank)
    return dict(zip([name, *(p + name for p in "bwilfd")], [make, *_prefixed(make)], strict=True))


def _dtypes(kinds: str) -> list[str]:
    return [name for name in DTYPES if name[0] in kinds]


def _upcast(*dtypes: DTypeLike) -> str:
    return np.result_type(*dtypes).name


_CONFIG = {"config": settings.config, "change_flags": settings.config.change_flags}
_GRAPH = (
    _from(graph)
    | _from(operations, "Op COp=Op PureOp=Op")
    | _from(programs, "ancestors inputs io_toposort is_same_graph clone_replace=clone")
    | _from(gradient, "NullType")
    | _from(methods, "get_test_value")
)
_COMPILE = (
    _from(programs, "In Out Param function shared")
    | _from(operations, "OpFromGraph as_op")
    | _from(settings, "DebugMode Mode NanGuardMode get_default_mode=get_mode get_mode")
    | _from(graph, "UnusedInputError")
    | {"Function": Function, "SharedVariable": SharedVariable}
    | {name: settings.get_mode(name) for name in ("FAST_COMPILE", "FAST_RUN")}
)
_LOOPS = {
    "scan": programs.scan,
    "scan_checkpoints": programs.scan_checkpoints,
    "until": symgrad.until,
    "map": programs.Fold(symgrad.map, 5),
    "reduce": programs.Fold(symgrad.reduce, 5),
    "foldl": programs.Fold(symgrad.foldl, 4),
    "foldr": programs.Fold(symgrad.foldr, 4),
}
_GRADIENT = (
    _from(gradient)
    | _from(gradient_control, "ConsiderConstant=ZeroGrad GradClip GradScale UndefinedGrad ZeroGrad")
    | _from(gradient, "consider_constant=zero_grad")
    | _from(programs, "grad verify_grad")
    | {"zero_grad_": gradient_control.ZeroGrad()}
    | {"disconnected_grad_": gradient_control.DisconnectedGrad()}
)
_TENSOR = (
    # A star import of Theano's names must not hide the built-in `bool`.
    {name: x for name, x in _from(st).items() if not isinstance(x, ModuleType) and name != "bool"}
    | _from(st, "abs_=abs and_=bitwise_and floor_div=floor_divide int_div=floor_divide")
    | _from(st, "inv=reciprocal invert=bitwise_not or_=bitwise_or sgn=sign xor=bitwise_xor")
    | _from(st, "true_div=true_divide log1pexp=softplus inverse_permutation=argsort")
    | _from(tensors)
    | _from(reductions)
    | _from(tensors, "second=fill")
    | _from(gradient, "Lop Rop hessian jacobian")
    | _from(graph, "Apply Constant TensorConstant=Constant Variable")
    | _from(operations, "ArgSortOp Assert Op ShapeError SortOp")
    | _from(programs, "_shared=shared grad verify_grad")
    | _makers(6)
    | _makers(7)
    | {"TensorSharedVariable": SharedVariable, "TopKOp": sorting.TopK, "config": settings.config}
    | {"all_dtypes": list(DTYPES), "discrete_dtypes": _dtypes("biu"), "int_dtypes": _dtypes("i")}
    | {"float_dtypes": _dtypes("f"), "integer_dtypes": _dtypes("iu"), "uint_dtypes": _dtypes("u")}
    | {"continuous_dtypes": _dtypes("f"), "newaxis": None, "pi": np.pi, "inf": np.inf}
)
_NNET = (
    _from(st.nnet)
    | _from(st, "sigmoid softplus ultra_fast_sigmoid=sigmoid")
    | _from(layers, "batch_normalization categorical_crossentropy conv2d conv2d_grad_wrt_inputs")
    | _from(layers, "crossentropy_categorical_1hot=categorical_crossentropy hard_sigmoid")
    | _from(layers, "logsoftmax sigmoid_binary_crossentropy softmax softsign")
    | _from(layers, "AbstractConv2d_gradInputs bilinear_upsampling crossentropy_softmax_1hot")
    | _from(layers, "batch_normalization_test batch_normalization_train h_softmax")
    | _from(windows, "Images2Neibs")
)
_LINEAR_ALGEBRA = (
    _from(st.linalg, "cho_solve cholesky det eigh expm inv kron matrix_inverse=inv matrix_power")
    | _from(st.linalg, "norm pinv qr slogdet svd")
    | _from(st, "alloc_diag=diag diag extract_diag=diagonal trace")
    | _from(layers, "matrix_dot solve solve_triangular")
    | _from(operations, "Cholesky Solve")
    | {"Det": lambda: st.linalg.det, "MatrixInverse": lambda: st.linalg.inv}
    | {f"solve_{s}_triangular": operations.Solve(f"{s}_triangular") for s in ("lower", "upper")}
)
_DISTRIBUTIONS = """bernoulli beta binomial categorical choice exponential gamma integers lognormal
    multinomial multivariate_normal normal permutation poisson standard_normal uniform"""
_DRAWS = {name: functools.partial(streams.lone_draw, name) for name in _DISTRIBUTIONS.split()}
_ROOT = (
    _CONFIG
    | _COMPILE
    | _LOOPS
    | _from(symgrad, "Lop Rop pp pprint=pp")
    | _from(gradient, "subgraph_grad")
    | _from(graph, "Apply Constant Type Variable")
    | _from(programs, "OrderedUpdates clone clone_replace=clone dprint=debugprint grad")
    | _from(tensors, "get_scalar_constant_value")
    | {"Op": operations.Op, "_asarray": np.asarray, "dot": st.dot}
)

# Each row is a parent, its submodules, and what they hold. "." is the parent itself.
_TABLE: list[tuple[str, str, Names]] = [
    ("", ".", _ROOT),
    ("", "configdefaults configparser", _CONFIG),
    ("", "gradient", _GRADIENT),
    ("", "ifelse", _from(symgrad, "ifelse")),
    ("", "raise_op", {"Assert": operations.Assert, "assert_op": operations.Assert()}),
    ("", "updates", _from(programs, "OrderedUpdates")),
    ("", "printing", _from(printing, "pp pprint") | _from(programs, "debugprint pydotprint")),
    ("", "printing", _from(operations, "Print")),
    ("compat", ". python2x", {"OrderedDict": OrderedDict, "izip": zip}),
    ("compile", ". builders debugmode function io mode nanguardmode ops sharedvalue", _COMPILE),
    ("compile", "function_module", _COMPILE),
    ("gof", ". fg graph null_type op type", _GRAPH),
    ("graph", ". basic fg null_type op replace type utils", _GRAPH),
    ("link", ".", {}),
    ("link.c", ". op", _from(operations, "COp=Op")),
    ("scalar", ". basic", {"upcast": _upcast}),
    ("scan", ". basic checkpoints utils views", _LOOPS),
    ("scan_module", ". scan_utils", _LOOPS | _from(graph, "equal_computations")),
    ("scan_module", "scan_utils", _from(programs, "clone")),
    ("tensor", ". basic elemwise exceptions extra_ops math opt shape sharedvar sort", _TENSOR),
    ("tensor", "subtensor type var", _TENSOR),
    ("tensor", "linalg nlinalg slinalg", _LINEAR_ALGEBRA),
    ("tensor", "shared_randomstreams", _from(streams, "RandomStreams")),
    (
        "tensor",
        "special",
        _from(st.special, "betaln logit logsumexp xlog1py xlogy")
        | _from(st.nnet, "log_softmax softmax"),
    ),
    ("tensor.nnet", ". abstract_conv basic blocksparse bn conv ctc neighbours nnet sigm", _NNET),
    ("tensor.nnet", "batchnorm", _NNET),
    ("tensor.random", ". basic", _DRAWS),
    ("tensor.random", ". utils", _from(streams, "RandomStream")),
    ("tensor.signal", ".", {}),
    ("tensor.signal", "conv", _from(layers, "conv2d=signal_conv2d")),
    ("tensor.signal", "downsample pool", _from(layers, "max_pool_2d=pool_2d pool_2d")),
    ("sandbox", ".", {}),
    ("sandbox.cuda", ".", {"cuda_available": False, "cuda_enabled": False}),
    ("sandbox.cuda", "dnn", {"dnn_available": lambda: False}),
    ("sandbox", "neighbours", _NNET),
    ("sandbox", "rng_mrg", _from(streams, "MRG_RandomStream=MRG_RandomStreams MRG_RandomStreams")),
    ("sandbox.linalg", ". ops", _LINEAR_ALGEBRA),
    ("tests", ". unittest_tools", _from(programs, "verify_grad")),
]
_ONLY_IN: dict[str, list[tuple[str, str, Names]]] = {
    "theano": [],
    "aesara": [("", "gradient", _from(programs, "consider_constant=deprecated_consider_constant"))],
}


def _lacking(module: str, name: str) -> NoReturn:
    raise AttributeError(f"{module} is symgrad.compat here, which has no {name!r}")


def populate(root: ModuleType) -> None:
    """Fill the module `theano` or `aesara`, and make all of those under it."""
    library = root.__name__
    made = {library: root}
    for parent, children, names in _TABLE + _ONLY_IN[library]:
        for child in children.split():
            path = ".".join(part for part in (library, parent, child.strip(".")) if part)
            if path not in made:
                made[path] = module = ModuleType(path)
                module.__spec__, module.__path__ = ModuleSpec(path, None, is_package=True), []
                # A function keeps its name from a module, as `scan` and `tensor.sort` did.
                above, _, name = path.rpartition(".")
                vars(made[above]).setdefault(name, module)
            vars(made[path]).update(names, __getattr__=functools.partial(_lacking, path))
    vars(root)["__version__"] = VERSIONS[library]
    sys.modules.update(made)
