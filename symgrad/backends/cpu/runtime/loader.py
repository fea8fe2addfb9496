"""From object code to an address. On x86-64 Linux that needs no LLVM, which is slow to import.

The structures, fields and constants have their names from the ELF specification.
"""

from __future__ import annotations

import ctypes
import functools
import mmap
from ctypes import c_char, c_int64, c_uint8, c_uint16, c_uint32, c_uint64
from typing import TypeVar

from symgrad.backends.cpu.runtime.layout import IS_X86_ELF

SHT_SYMTAB, SHT_RELA, SHF_ALLOC, SHN_UNDEF = 2, 4, 2, 0
R_X86_64_64, R_X86_64_PC32, R_X86_64_PLT32 = 1, 2, 4
_JUMP = b"\xff\x25\0\0\0\0"  # To the address that follows, as a library may be far away.
_STUB_BYTES = 16
_process = ctypes.CDLL(None)
_Entry = TypeVar("_Entry", bound=ctypes.Structure)


class Elf64_Ehdr(ctypes.Structure):
    _fields_ = (
        ("e_ident", c_char * 16), ("e_type", c_uint16), ("e_machine", c_uint16),
        ("e_version", c_uint32), ("e_entry", c_uint64), ("e_phoff", c_uint64),
        ("e_shoff", c_uint64), ("e_flags", c_uint32), ("e_ehsize", c_uint16),
        ("e_phentsize", c_uint16), ("e_phnum", c_uint16), ("e_shentsize", c_uint16),
        ("e_shnum", c_uint16), ("e_shstrndx", c_uint16),
    )  # fmt: skip


class Elf64_Shdr(ctypes.Structure):
    _fields_ = (
        ("sh_name", c_uint32), ("sh_type", c_uint32), ("sh_flags", c_uint64),
        ("sh_addr", c_uint64), ("sh_offset", c_uint64), ("sh_size", c_uint64),
        ("sh_link", c_uint32), ("sh_info", c_uint32), ("sh_addralign", c_uint64),
        ("sh_entsize", c_uint64),
    )  # fmt: skip


class Elf64_Sym(ctypes.Structure):
    _fields_ = (
        ("st_name", c_uint32), ("st_info", c_uint8), ("st_other", c_uint8),
        ("st_shndx", c_uint16), ("st_value", c_uint64), ("st_size", c_uint64),
    )  # fmt: skip


class Elf64_Rela(ctypes.Structure):  # `r_type` and `r_sym` are the halves of `r_info`.
    _fields_ = (
        ("r_offset", c_uint64), ("r_type", c_uint32), ("r_sym", c_uint32), ("r_addend", c_int64),
    )  # fmt: skip


def _table(kind: type[_Entry], data: bytes) -> list[_Entry]:
    return [kind.from_buffer_copy(data, at) for at in range(0, len(data), ctypes.sizeof(kind))]


@functools.cache
def _library_function(name: str) -> int:
    function = getattr(_process, name, None) or ctypes.CDLL("libm.so.6")[name]
    return ctypes.cast(function, ctypes.c_void_p).value or 0


class _Image:
    """An object's allocated sections, and then a stub for each library function that it calls."""

    def __init__(self, code: bytes) -> None:
        header = Elf64_Ehdr.from_buffer_copy(code)
        end = header.e_shoff + header.e_shnum * header.e_shentsize
        self.sections = _table(Elf64_Shdr, code[header.e_shoff : end])
        self.contents = [code[x.sh_offset : x.sh_offset + x.sh_size] for x in self.sections]
        self.data = bytearray()
        self.starts: dict[int, int] = {}  # The offset in `data` of each section, by its number.
        for number, section in enumerate(self.sections):
            if section.sh_flags & SHF_ALLOC:
                self.data += bytes(-len(self.data) % max(section.sh_addralign, 1))
                self.starts[number] = len(self.data)
                self.data += self.contents[number]
        number = [section.sh_type for section in self.sections].index(SHT_SYMTAB)
        strings = self.contents[self.sections[number].sh_link]
        symbols = _table(Elf64_Sym, self.contents[number])
        self.names = [strings[x.st_name : strings.index(0, x.st_name)].decode() for x in symbols]
        self.offsets = list(map(self._resolve, symbols, self.names))

    def _resolve(self, symbol: Elf64_Sym, name: str) -> int:
        if symbol.st_shndx != SHN_UNDEF or not name:
            return self.starts.get(symbol.st_shndx, 0) + symbol.st_value
        self.data += (_JUMP + bytes(c_uint64(_library_function(name)))).ljust(_STUB_BYTES)
        return len(self.data) - _STUB_BYTES

    def relocate(self, base: int) -> None:
        for section, content in zip(self.sections, self.contents, strict=True):
            if section.sh_type == SHT_RELA and section.sh_info in self.starts:
                for item in _table(Elf64_Rela, content):
                    self._patch(item, self.starts[section.sh_info] + item.r_offset, base)

    def _patch(self, item: Elf64_Rela, at: int, base: int) -> None:
        target = self.offsets[item.r_sym] + item.r_addend
        if item.r_type == R_X86_64_64:
            self.data[at : at + 8] = (base + target).to_bytes(8, "little")
        else:
            assert item.r_type in (R_X86_64_PC32, R_X86_64_PLT32), item.r_type
            self.data[at : at + 4] = (target - at).to_bytes(4, "little", signed=True)


def load(code: bytes) -> int:
    """The address of the object's `entry`. It is never unmapped: a worker may be in it at exit."""
    if not IS_X86_ELF:
        from symgrad.backends.cpu.runtime.machine_code import loaded_by_llvm

        return loaded_by_llvm(code)
    image = _Image(code)
    pages = mmap.mmap(-1, len(image.data), mmap.MAP_PRIVATE)
    base = ctypes.addressof(anchor := c_char.from_buffer(pages))
    image.relocate(base)
    pages[:] = image.data
    span = ctypes.c_void_p(base), ctypes.c_size_t(len(pages))
    if _process.mprotect(*span, mmap.PROT_READ | mmap.PROT_EXEC):
        raise PermissionError("this system does not let a process run code that it has made")
    ctypes.pythonapi["Py_IncRef"](ctypes.py_object(anchor))
    return base + image.offsets[image.names.index("entry")]
