"""From LLVM source to object code."""

import functools

import llvmlite.binding as llvm

from symgrad.backends.cpu.runtime.layout import IS_X86_ELF
from symgrad.dialect.machine import processor


def _target_machine() -> llvm.TargetMachine:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    target = llvm.Target.from_triple(llvm.get_process_triple())
    model = {"reloc": "pic", "codemodel": "small"} if IS_X86_ELF else {"jit": True}
    return target.create_target_machine(*processor(), opt=2, **model)


_compiler = functools.cache(_target_machine)


def _optimize(source: str) -> llvm.ModuleRef:
    module = llvm.parse_assembly(source)
    module.triple, module.data_layout = _compiler().triple, str(_compiler().target_data)
    module.verify()
    options = llvm.create_pipeline_tuning_options(speed_level=2)
    # Kernels are written in vectors already, so these passes would only cost time.
    options.loop_vectorization = options.slp_vectorization = False
    options.loop_interleaving = options.loop_unrolling = False
    passes = llvm.create_pass_builder(_compiler(), options)
    passes.getModulePassManager().run(module, passes)
    return module


def object_code(source: str) -> bytes:
    return _compiler().emit_object(_optimize(source))


def assembly(source: str) -> str:
    return _compiler().emit_assembly(_optimize(source))


def loaded_by_llvm(code: bytes) -> int:
    """The address of the object's `entry`. Each object has an engine, so names cannot clash."""
    engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), _target_machine())
    engine.add_object_file(llvm.ObjectFileRef.from_data(code))
    engine.finalize_object()
    address = engine.get_function_address("entry")
    engine.detach()  # Never unmapped: a worker may still be in this code at exit.
    return address
