"""Every way to run a graph, for the tests that hold them all to one answer."""

import numpy as np
import pytest

import symgrad
from symgrad.backends.cuda import devices
from tests.support.cuda.stand_in import Interpreted

ENGINES = ["FAST_COMPILE", "FAST_RUN", "cuda"]
everywhere = pytest.mark.parametrize("engine", ENGINES)
# Neither compiles anything.
interpreted = pytest.mark.parametrize("engine", ["FAST_COMPILE", "cuda"])


def built(engine, inputs, outputs):
    """`engine` is a mode, or "cuda" for the stand-in device."""
    if engine != "cuda":
        return symgrad.function(inputs, outputs, engine, on_unused_input="ignore")
    device = Interpreted(threads=4)

    def on_device(function, *arguments, **options):
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(devices, "current", lambda: device)
            return function(*arguments, **options)

    f = on_device(symgrad.function, inputs, outputs, on_unused_input="ignore", device="cuda")
    return lambda *arguments: on_device(f, *arguments)


def assert_like_numpy(engine, formulas, *calls):
    """Each formula is an expression in `n`, the library, and the arguments a, b and c."""
    inputs = [
        symgrad.tensor.tensor(dtype=item.dtype.name, shape=(None,) * item.ndim) for item in calls[0]
    ]

    def values(library, arguments):
        names = {"n": library, **dict(zip("abc", arguments, strict=False))}
        return {formula: eval(formula, names) for formula in formulas}

    f = built(engine, inputs, values(symgrad.tensor, inputs))
    for call in calls:
        results = f(*call)
        with np.errstate(all="ignore"):
            expected = values(np, call)
        for formula, item in expected.items():
            message = f"{formula} of {[(x.dtype.name, x.shape) for x in call]}"
            if item.dtype.kind == "f":
                tolerance = 16 * np.finfo(item.dtype).eps
                np.testing.assert_allclose(
                    results[formula], item, tolerance, err_msg=message, strict=True
                )
            else:
                np.testing.assert_array_equal(results[formula], item, message, strict=True)
