"""What a new process runs in the guise of another processor or platform."""

import re
from unittest import mock

import llvmlite.binding as llvm
import numpy as np
from numpy.testing import assert_allclose, assert_array_equal

import symgrad
import symgrad.tensor as st
from symgrad.backends.cpu.runtime import linking, loader, machine_code
from symgrad.core import disk_cache
from symgrad.dialect import machine
from symgrad.dialect.frontend import to_llvm
from symgrad.dialect.vocabulary import defined
from tests.support.image_references import conv2d
from tests.support.op_table.case import real, whole


def pose_as(name, features):
    """The process must have an empty cache of its own, as keys name the real processor."""
    assert not linking._addresses and not list(disk_cache.folder().iterdir())
    disk_cache.keep("the processor", f"{name} {features}".encode())
    assert machine.processor() == (name, features)


def load_by_llvm():
    """Compiles and loads as on ARM or macOS. Our own loader is taken away, so it cannot serve."""
    assert not linking._addresses and not list(disk_cache.folder().iterdir())
    loader.IS_X86_ELF = machine_code.IS_X86_ELF = False
    del loader._Image


def _in_llvm(function):
    return to_llvm(defined(function.source), linking.KERNEL_PARAMETERS)


def registers_used():
    """The kinds of x86 vector and mask registers in a map of any length."""
    x = st.dvector("x")
    f = symgrad.function([x], 2 * x + 1)
    assert_array_equal(f(exact(37)), 2 * exact(37) + 1)
    text = machine_code.assembly(_in_llvm(f))
    return sorted(set(re.findall(r"%([xyz]mm|k)\d", text)))


def check_three_bytes_compile_for_arm():
    """LLVM would abort the process if they were stored at once."""
    x = st.tensor(dtype="int64", shape=(3,))
    f = symgrad.function([x], [x.astype("int8"), x < 0])
    assert_array_equal(f([-1, 258, 3]), [[-1, 2, 3], [True, False, False]])
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    arm = llvm.Target.from_triple("aarch64-unknown-linux-gnu").create_target_machine
    with mock.patch.object(machine_code, "_target_machine", arm):
        assert "strb" in machine_code.assembly(_in_llvm(f))


def exact(*shape, dtype="float64"):
    """Small integers, so that every sum is exact."""
    return whole(*shape, low=-3, high=3).astype(dtype)


def check_products():
    a, b = st.fmatrices("a", "b")
    f = symgrad.function([a, b], a @ b)
    for rows, depth, columns in [(5, 7, 3), (37, 29, 53), (70, 300, 41), (33, 50, 1)]:
        left, right = exact(rows, depth, dtype="float32"), exact(depth, columns, dtype="float32")
        assert_array_equal(f(left, right), left @ right)


def check_convolution():
    x, w = st.dtensor4("x"), st.dtensor4("w")
    f = symgrad.function([x, w], st.nnet.conv2d(x, w, border_mode="half"))
    for count in (1, 7):
        images, filters = exact(3, 2, 9, 11), exact(count, 2, 3, 3)
        assert_array_equal(f(images, filters), conv2d(images, filters, "half"))


def check_sort():
    x = st.dmatrix("x")
    f = symgrad.function([x], st.sort(x))
    for length in (3, 21, 1003):
        assert_array_equal(f(real(2, length)), np.sort(real(2, length)))


def check_factorisation():
    a = st.dtensor3("a")
    f = symgrad.function([a], st.linalg.cholesky(a))
    for count, order in [(11, 3), (2, 13), (1, 70)]:
        root = real(count, order, order)
        matrices = root @ root.mT / order + np.eye(order)
        assert_allclose(f(matrices), np.linalg.cholesky(matrices), rtol=0, atol=1e-13)


def check_reduction_and_loop():
    x = st.dmatrix("x")
    history, _ = symgrad.scan(lambda row, most: st.maximum(most, row), [x], [x[0]])
    f = symgrad.function([x], [x.sum(axis=1), history])
    for shape in [(9, 1), (7, 3), (150, 1003)]:
        sums, maxima = f(items := exact(*shape))
        assert_array_equal(sums, items.sum(axis=1))
        assert_array_equal(maxima, np.maximum.accumulate(items))


def check_routines():
    """Unlike most rows of the table, these fill several vectors and leave a part of one."""
    check_reduction_and_loop()
    check_products()
    check_convolution()
    check_sort()
    check_factorisation()
