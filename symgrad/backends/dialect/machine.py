"""What this processor offers."""

import llvmlite.binding as llvm

CPU_NAME: str = llvm.get_host_cpu_name()
_FEATURES = llvm.get_host_cpu_features()
CPU_FEATURES: str = _FEATURES.flatten()

# With AVX-512 a masked load or store costs no more than a plain one.
HAS_MASKS: bool = _FEATURES.get("avx512bw", False)
VECTOR_BYTES: int = 64 if HAS_MASKS else 32 if _FEATURES.get("avx2", False) else 16
VECTOR_REGISTERS: int = 16 if "sse2" in _FEATURES and not HAS_MASKS else 32
