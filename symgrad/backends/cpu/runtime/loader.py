"""From object code to an address. On x86-64 Linux that needs no LLVM, which is slow to import."""

from __future__ import annotations

import ctypes
import functools
import mmap
import struct

from symgrad.backends.cpu.runtime.layout import IS_X86_ELF

_SECTION, _SYMBOL, _RELOCATION = map(struct.Struct, ("<4xIQ8xQQIIQ8x", "<I2xHQ8x", "<QIIq"))
_SYMBOL_TABLE, _RELOCATIONS, _ALLOCATED = 2, 4, 2
_ABSOLUTE, _RELATIVE, _CALL = 1, 2, 4
_JUMP = b"\xff\x25\0\0\0\0"  # To the address that follows, as a library may be far away.
_STUB_BYTES = 16
_process = ctypes.CDLL(None)


@functools.cache
def _library_function(name: str) -> int:
    function = getattr(_process, name, None) or ctypes.CDLL("libm.so.6")[name]
    return ctypes.cast(function, ctypes.c_void_p).value or 0


def load(code: bytes) -> int:
    """The address of the object's `entry`. It is never unmapped: a worker may be in it at exit."""
    if not IS_X86_ELF:
        from symgrad.backends.cpu.runtime.machine_code import loaded_by_llvm

        return loaded_by_llvm(code)
    table, count = struct.unpack_from("<40xQ12xH", code)
    sections = list(_SECTION.iter_unpack(code[table : table + count * _SECTION.size]))
    contents = [code[start : start + size] for _, _, start, size, *_ in sections]
    image, starts = bytearray(), {}
    for number, (kind, flags, _, _, link, _, alignment) in enumerate(sections):
        if flags & _ALLOCATED:
            image += bytes(-len(image) % max(alignment, 1))
            starts[number] = len(image)
            image += contents[number]
        elif kind == _SYMBOL_TABLE:
            symbols, names = _SYMBOL.iter_unpack(contents[number]), contents[link]
    indices = []
    for start, section, offset in symbols:
        name = names[start : names.index(0, start)].decode()
        indices.append(starts.get(section, 0) + offset if section else len(image))
        if name == "entry":
            entry = indices[-1]
        elif name and not section:
            image += (_JUMP + struct.pack("<Q", _library_function(name))).ljust(_STUB_BYTES)
    pages = mmap.mmap(-1, len(image), mmap.MAP_PRIVATE)
    base = ctypes.addressof(anchor := ctypes.c_char.from_buffer(pages))
    for (kind, *_, target, _), content in zip(sections, contents, strict=True):
        if kind == _RELOCATIONS and target in starts:
            for offset, how, symbol, addend in _RELOCATION.iter_unpack(content):
                at, to = starts[target] + offset, indices[symbol] + addend
                assert how in (_ABSOLUTE, _RELATIVE, _CALL), how
                layout, word = ("<Q", base + to) if how == _ABSOLUTE else ("<i", to - at)
                struct.pack_into(layout, image, at, word)
    pages[:] = image
    span = ctypes.c_void_p(base), ctypes.c_size_t(len(image))
    if _process.mprotect(*span, mmap.PROT_READ | mmap.PROT_EXEC):
        raise PermissionError("this system does not let a process run code that it has made")
    ctypes.pythonapi["Py_IncRef"](ctypes.py_object(anchor))
    return base + entry
