"""Arrays that behave as if they were on a device: the host cannot read them, or mix its own in."""

import types

import numpy as np


class HostAccess(Exception):
    pass


class OnDevice:
    __array_ufunc__ = None
    __cuda_array_interface__ = None

    def __init__(self, hidden):
        self.hidden = hidden

    def __getattr__(self, name):
        if name.startswith("_") or name in ("item", "tolist", "tobytes", "data", "flat"):
            raise AttributeError(name)
        return _wrapped(getattr(self.hidden, name))

    def _refuse(self, *arguments, **keywords):
        raise HostAccess("the host read a device array")

    __array__ = __bool__ = __int__ = __float__ = __index__ = __reduce__ = _refuse


def _unwrapped(item):
    if isinstance(item, np.ndarray):
        raise HostAccess("the device was given a host array")
    if isinstance(item, list | tuple):
        return type(item)(map(_unwrapped, item))
    return item.hidden if isinstance(item, OnDevice) else item


def _wrapped(item):
    if isinstance(item, np.ndarray | np.generic):
        return OnDevice(np.asarray(item))
    if isinstance(item, list | tuple):
        return tuple(map(_wrapped, item))
    if isinstance(item, types.ModuleType):
        return Library(item)
    if isinstance(item, type) or not callable(item):
        return item
    return lambda *arguments, **keywords: _wrapped(
        item(*_unwrapped(arguments), **{key: _unwrapped(x) for key, x in keywords.items()})
    )


for _name in "getitem setitem len invert neg abs lt le gt ge eq ne".split() + [
    prefix + name
    for name in "add sub mul truediv pow floordiv mod and or xor matmul".split()
    for prefix in ("", "r", "i")
]:
    setattr(OnDevice, f"__{_name}__", _wrapped(getattr(np.ndarray, f"__{_name}__")))


def junk(shape, dtype):
    """NaN as a float of either width, and as an integer far out of any range."""
    array = np.empty(shape, dtype)
    array.reshape(-1).view("uint8")[:] = 1
    if array.dtype.kind != "b" and array.nbytes:
        array.reshape(-1).view("uint8")[:] = np.resize(np.uint8([65, 66, 255, 127]), array.nbytes)
    return array


class Library:
    """NumPy in CuPy's place."""

    most_bytes = 2**28

    def __init__(self, module=np):
        self.module = module

    def __getattr__(self, name):
        return _wrapped(getattr(self.module, name))

    def empty(self, shape, dtype):
        """As in CuPy, the count of bytes wraps."""
        size = np.prod(shape, dtype=object) * np.dtype(dtype).itemsize
        if size % 2**64 > self.most_bytes:
            raise MemoryError
        return OnDevice(junk(shape if size < 2**64 else 0, dtype))

    def array(self, array):
        """As in CuPy, an array that has no axes is filled, and a fill of -0.0 writes 0.0."""
        array = np.array(array.hidden if isinstance(array, OnDevice) else array)
        return OnDevice(array if array.ndim or array else np.zeros_like(array))

    def matmul(self, a, b, **options):
        """CuPy makes each operand contiguous, so a stack that is broadcast would be copied."""
        for x in (a.hidden, b.hidden):
            if x.size and any(n > 1 and not step for n, step in zip(x.shape[:-2], x.strides)):  # noqa: B905
                raise MemoryError("a broadcast stack of matrices was copied")
        return _wrapped(np.matmul)(a, b, **options)
