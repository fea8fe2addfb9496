"""From LLVM source to object code. Every use of llvmlite's private API is here."""

import ctypes
import threading

import llvmlite.binding as llvm
from llvmlite.binding import ffi

from symgrad.backends.cpu.runtime.layout import IS_X86_ELF
from symgrad.dialect.machine import processor


def _target_machine() -> llvm.TargetMachine:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    target = llvm.Target.from_triple(llvm.get_process_triple())
    model = {"reloc": "pic", "codemodel": "small"} if IS_X86_ELF else {"jit": True}
    return target.create_target_machine(*processor(), opt=2, **model)


def _light_passes() -> llvm.ModulePassManager:
    """They take a quarter of the time of all, and kernels then run a few percent slower at most."""
    passes = llvm.create_new_module_pass_manager()
    passes.add_sroa_pass()
    passes.add_instruction_combine_pass()
    passes.add_simplify_cfg_pass()
    passes.add_loop_rotate_pass()
    passes.add_simplify_cfg_pass()
    return passes


class Job:
    """The compilation of one module, which any thread may run.

    llvmlite lets one thread into LLVM at a time, since its modules may share a context. A job
    shares nothing, so its two long calls go around that lock.
    """

    def __init__(self, source: str, is_light: bool = False, is_assembly: bool = False) -> None:
        self.code, self._is_assembly = b"", is_assembly
        machine, context = _target_machine(), llvm.create_context()
        module = llvm.parse_assembly(source, context)
        module.triple, module.data_layout = machine.triple, str(machine.target_data)
        module.verify()
        options = llvm.create_pipeline_tuning_options(speed_level=2)
        # Kernels are written in vectors already, so these passes would only cost time.
        options.loop_vectorization = options.slp_vectorization = False
        options.loop_interleaving = options.loop_unrolling = False
        builder = llvm.create_pass_builder(machine, options)
        passes = _light_passes() if is_light else builder.getModulePassManager()
        # In the order that they must be freed in.
        self._held = [passes, module, builder, machine, context]
        self._lock = threading.Lock()
        self._output: object = None
        self._is_started = False

    def run(self) -> None:
        """Only the first call does anything. All else is left to the thread that has the GIL."""
        with self._lock:
            if not self._is_started:
                self._is_started = True
                passes, module, builder, machine, _ = self._held
                ffi.lib.LLVMPY_RunNewModulePassManager._cfn(passes, module, builder)
                emit = ffi.lib.LLVMPY_TargetMachineEmitToMemory._cfn
                self._output = emit(machine, module, not self._is_assembly, ffi.OutputString())

    def finish(self) -> bytes:
        """Runs it, or waits for the thread that does."""
        self.run()
        self.cancel()
        if not self.code:
            raise RuntimeError(f"LLVM cannot make code for the processor {processor()[0]}")
        return self.code

    def cancel(self) -> None:
        """Frees it. If it had started, `code` is its result."""
        with self._lock:
            self._is_started = True
            output, self._output = self._output, None
            if output:
                start, size = ffi.lib.LLVMPY_GetBufferStart, ffi.lib.LLVMPY_GetBufferSize
                self.code = ctypes.string_at(start(output), size(output))
                ffi.lib.LLVMPY_DisposeMemoryBuffer(output)
            while self._held:
                self._held.pop(0).close()


def object_code(source: str) -> bytes:
    return Job(source).finish()


def assembly(source: str) -> str:
    return Job(source, is_assembly=True).finish().decode()


def loaded_by_llvm(code: bytes) -> int:
    """The address of the object's `entry`. Each object has an engine, so names cannot clash."""
    engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), _target_machine())
    engine.add_object_file(llvm.ObjectFileRef.from_data(code))
    engine.finalize_object()
    address = engine.get_function_address("entry")
    engine.detach()  # Never unmapped: a worker may still be in this code at exit.
    return address
