"""Kernels for lesser processors, and the loader of other platforms. `.ci/aarch64` tests ARM.

Each test takes other rows of the op table, and compiles everything anew in a cache of its own.
"""

import pytest

from symgrad.backends.cpu.runtime.layout import IS_X86_ELF
from symgrad.dialect.machine import processor
from tests.support.children import in_child

IMPORTS = """
import warnings
from tests.support.op_table.checks import check_compiled
from tests.support.op_table.sample import sampled
from tests.support.other_processors import *
warnings.simplefilter("error")
"""
# The levels of the x86-64 ABI, with the features that each name implies.
LEVEL_2 = "+cx16,+popcnt,+sahf,+sse2,+sse3,+sse4.1,+sse4.2,+ssse3"
LEVEL_3 = f"{LEVEL_2},+avx,+avx2,+bmi,+bmi2,+f16c,+fma,+lzcnt,+movbe,+xsave"


@pytest.mark.parametrize(
    ("name", "features", "rows", "expected"),
    [
        ("x86-64-v2", LEVEL_2, "sampled(200, 2)", "16 False xmm"),
        ("x86-64-v3", LEVEL_3, "sampled(200, 3)[::3]", "32 False xmm ymm"),
    ],
    ids=["16-bytes", "avx2"],
)
def test_a_lesser_processor(name, features, rows, expected, tmp_path):
    if lacking := set(features.split(",")) - set(processor()[1].split(",")):
        pytest.skip(f"this processor lacks {sorted(lacking)}")
    script = f"""{IMPORTS}
pose_as({name!r}, {features!r})
check_routines()
check_three_bytes_compile_for_arm()
check_compiled({rows}, declared=False)
print(machine.vector_bytes(), machine.has_masks(), *registers_used())
"""
    assert in_child(script, SYMGRAD_CACHE_DIR=str(tmp_path)) == expected.split()


@pytest.mark.skipif(not IS_X86_ELF, reason="every test uses LLVM's loader here")
def test_the_loader_of_other_platforms(tmp_path):
    script = f"""{IMPORTS}
load_by_llvm()
check_reduction_and_loop()
check_factorisation()
check_compiled(sampled(200, 4)[1::3], declared=True)
print(len(linking._addresses) > 0)
"""
    assert in_child(script, SYMGRAD_CACHE_DIR=str(tmp_path)) == ["True"]
