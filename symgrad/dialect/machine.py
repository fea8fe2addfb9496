"""What this processor offers. Asking may import LLVM, so it waits until code is generated."""

import functools

from symgrad.core.critical_sections import imported


@functools.cache
def processor() -> tuple[str, str]:
    """Its name and its features, as LLVM spells them."""
    cache = imported("symgrad.core.disk_cache")
    name, _, features = (
        cache.cached("the processor", cache.processor_by_llvm).decode().partition(" ")
    )
    return name, features


@functools.cache
def _has(feature: str) -> bool:
    return f"+{feature}" in processor()[1].split(",")


def has_masks() -> bool:
    """With AVX-512 a masked load or store costs no more than a plain one."""
    return _has("avx512bw")


def vector_bytes() -> int:
    return 64 if has_masks() else 32 if _has("avx2") else 16


def vector_registers() -> int:
    return 16 if _has("sse2") and not has_masks() else 32
