"""From a graph to a callable."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from symgrad.backends.runner import Runner
from symgrad.compile.closure import Closure, closed
from symgrad.compile.debugging import Debugger, NanGuard
from symgrad.compile.evaluation import EvaluatorRunner
from symgrad.compile.reports import Profile, explanation
from symgrad.compile.signature import In, Layout, Outputs, Signature, arranged, flattened
from symgrad.compile.updates import Updates
from symgrad.core.configuration import MODES, config
from symgrad.core.conversion import conform
from symgrad.core.critical_sections import critical_section, imported, in_own_context
from symgrad.core.evaluator import Evaluator
from symgrad.core.locks import locked
from symgrad.core.replacement import Pairs
from symgrad.core.shared import SharedVariable, storage_of
from symgrad.core.variable import Variable
from symgrad.pipeline import prepared

if TYPE_CHECKING:
    from symgrad.backends.cpu.native import NativeFunction


class Settings(NamedTuple):
    name: str | None
    mode: str | None
    device: str
    profile: bool


class Function:
    """A compiled graph. `source` is the code of its kernels, and `explain()` lists its steps.

    `profile` is None, unless one was asked for.
    """

    # A slot, so that each instance can be called straight into its native code.
    __slots__ = ("__call__", "__dict__", "__weakref__")
    __call__: Callable[..., Any]

    def __init__(
        self, signature: Signature, closure: Closure, layout: Layout, settings: Settings
    ) -> None:
        self.name, self._settings = settings.name, settings
        self._signature, self._closure, self._layout = signature, closure, layout
        self._graph_outputs, self._fired = prepared(closure.results, settings.device != "cuda")
        self._updates = Updates(closure)
        self._inputs = [*closure.inputs, *closure.shared]
        self.__call__ = self._call
        self._run = locked(self._run_and_update, [x.lock for x in closure.updated])
        self._runner = self._make_runner()
        if (
            self.shared
            and not closure.updated
            and layout in (Variable, list)
            and self._runner.direct
        ):
            self.__call__ = self._call_with_shared
        self.profile = Profile(self._runner) if settings.profile else None

    def _make_runner(self) -> Runner:
        inputs, outputs, mode = self._inputs, self._graph_outputs, self._settings.mode
        if self._settings.device == "cuda":
            with critical_section():
                from symgrad.backends.cuda.runner import DeviceRunner

            return DeviceRunner(inputs, outputs, self._converted, self._updates.count)
        if mode == "DebugMode":
            return Debugger(inputs, self._closure.results, outputs, self._converted, self._on_cpu)
        if mode in (None, "FAST_RUN"):
            has_state = self._closure.shared or self._closure.updated
            is_direct = not has_state and self._layout in (Variable, list)
            return self._on_cpu(self._updates.with_rows(outputs), is_direct)
        runner = NanGuard if mode == "NanGuardMode" else EvaluatorRunner
        return runner(Evaluator(inputs, outputs), self._converted, self._settings.profile)

    def _on_cpu(self, outputs: Sequence[Variable], is_direct: bool = False) -> Runner:
        with critical_section():
            from symgrad.backends.cpu.runtime.support import refuse_other_builds

            refuse_other_builds()
            from symgrad.backends.cpu.runner import CpuRunner, Shortcut

        shortcut = Shortcut(self, self._layout is Variable, self._call) if is_direct else None
        is_timed, recalls = self._settings.profile, self._settings.mode != "DebugMode"
        return CpuRunner(
            self._inputs, outputs, self._converted, shortcut, is_timed=is_timed, recalls=recalls
        )

    def _converted(self, index: int, value: object) -> np.ndarray:
        if index < len(self._closure.inputs):
            return self._signature.converted(index, value)
        variable = self._inputs[index]
        return conform(value, variable.type, f"the value of the shared variable {variable}")

    def _call(self, /, *arguments: object, **keywords: object) -> Any:
        return arranged(self._layout, self._run(self._signature.bind(arguments, keywords)))

    def _call_with_shared(self, /, *arguments: object, **keywords: object) -> Any:
        """Where nothing is updated, the native code can take the arguments as they are."""
        entry: Any = self._runner.direct
        if (
            keywords
            or type(results := entry(*arguments, *map(storage_of, self._closure.shared)))
            is not list
        ):
            return self._call(*arguments, **keywords)
        return results if self._layout is list else results[0]

    def _run_and_update(self, values: Sequence[object]) -> list[np.ndarray]:
        stored = [*map(storage_of, self._closure.shared)]
        results = self._runner.run(*values, *stored)
        return self._updates.store(stored, results) if self._closure.updated else results

    @property
    def shared(self) -> list[SharedVariable]:
        """The shared variables that it reads or updates, random state included."""
        return list(dict.fromkeys([*self._closure.shared, *self._closure.updated]))

    def _direct(self) -> Callable[..., object] | None:
        """Native code for arguments like the last call's. For any others it returns no list."""
        return None if self.shared else self._runner.direct

    @property
    def source(self) -> str:
        return self._runner.source

    def explain(self) -> str:
        """Each step of a call, with its threads, memory and lines, and the rewrites that fired."""
        return explanation(self._runner.steps(), self._fired)

    def native(self, shapes: Sequence[Sequence[int]] | None = None) -> NativeFunction:
        """A C function for the CPU. It keeps the values that the shared variables have now.

        `shapes` has one for each input, and is needed unless all their lengths are declared.
        """
        module = imported("symgrad.compile.native")
        return module.native_function(self._closure, shapes, self._runner)

    def _parts(self) -> tuple[Signature, Closure, Layout, Settings]:
        """What it is made from, to be pickled or saved."""
        return self._signature, self._closure, self._layout, self._settings

    def __reduce__(self) -> tuple[object, ...]:
        return Function, self._parts()

    def __repr__(self) -> str:
        inputs = ", ".join(map(str, self._closure.inputs))
        return f"<{self._signature.title} of {inputs or 'nothing'}>"


@in_own_context
def function(
    inputs: Sequence[Variable | In],
    outputs: Outputs = None,
    mode: str | None = None,
    updates: Pairs | None = None,
    givens: Pairs | None = None,
    no_default_updates: bool | Sequence[Variable] = False,
    *,
    name: str | None = None,
    allow_input_downcast: bool = False,
    on_unused_input: str = "raise",
    profile: bool = False,
    device: str = "cpu",
) -> Function:
    """Compile `outputs`, which may be in nested containers, into a function of `inputs`.

    After each call, the shared variables in `updates` take their new values, all of them or none.
    `givens` replaces variables first. The mode "FAST_COMPILE" runs on NumPy, and compiles nothing.
    "NanGuardMode" finds the op that makes a NaN, and "DebugMode" checks the compiler.
    With `device="cuda"` it runs on the GPU, or raises RuntimeError if there is none.
    """
    if mode is not None and mode not in MODES:
        raise ValueError(f"mode must be one of {', '.join(MODES)}, not {mode!r}")
    if on_unused_input not in ("raise", "warn", "ignore"):
        raise ValueError(f'on_unused_input is "raise", "warn" or "ignore", not {on_unused_input!r}')
    if device not in ("cpu", "cuda"):
        raise ValueError(f'device is "cpu" or "cuda", not {device!r}')
    if device == "cuda" and mode not in (None, "FAST_RUN"):
        raise ValueError(f'the mode {mode} runs on NumPy, so it cannot go with device="cuda"')
    chosen = mode or (None if config.mode == "FAST_RUN" else config.mode)
    if profile and (device == "cuda" or chosen in ("NanGuardMode", "DebugMode")):
        raise ValueError("a profile needs the CPU, and the mode FAST_RUN or FAST_COMPILE")
    signature = Signature(inputs, name or "the function", bool(allow_input_downcast))
    layout, variables = flattened(outputs)
    closure = closed(
        signature.variables, variables, updates, givens, no_default_updates, on_unused_input
    )
    return Function(signature, closure, layout, Settings(name, chosen, device, bool(profile)))
