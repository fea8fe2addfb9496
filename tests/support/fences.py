"""Arrays between pages that cannot be touched, so that a stray read ends the process."""

import ctypes
import mmap

import numpy as np

_protect = ctypes.CDLL(None).mprotect
_protect.argtypes = [ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int]
_FENCE = 256 * mmap.PAGESIZE


def fenced(array, at_end=True):
    """A copy that cannot be written, right before a fence or right after one."""
    room = -(-array.nbytes // mmap.PAGESIZE) * mmap.PAGESIZE
    pages = np.frombuffer(mmap.mmap(-1, room + 2 * _FENCE), "uint8")
    start = _FENCE + (room - array.nbytes) * at_end
    result = pages[start : start + array.nbytes].view(array.dtype).reshape(array.shape)
    result[...] = array
    result.flags.writeable = False
    assert _protect(pages.ctypes.data, pages.size, 0) == 0
    assert _protect(pages.ctypes.data + _FENCE, room, mmap.PROT_READ) == 0
    return result
