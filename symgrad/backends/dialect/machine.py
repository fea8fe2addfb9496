"""What this processor offers."""

from symgrad.backends.cache import cached, processor_by_llvm

CPU_NAME, _, CPU_FEATURES = cached("the processor", processor_by_llvm).decode().partition(" ")
_FEATURES = CPU_FEATURES.split(",")

# With AVX-512 a masked load or store costs no more than a plain one.
HAS_MASKS: bool = "+avx512bw" in _FEATURES
VECTOR_BYTES: int = 64 if HAS_MASKS else 32 if "+avx2" in _FEATURES else 16
VECTOR_REGISTERS: int = 16 if "+sse2" in _FEATURES and not HAS_MASKS else 32
