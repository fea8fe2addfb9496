"""Puts a call to the monitor before each access in unoptimised LLVM text.

Only Numba's own variables go unchecked. An access that is missed here meets a tagged pointer, which
the processor refuses.
"""

import itertools
import re

from tests.support.bounds import monitor

_NAME = r'%"[^"]*"'
_ITEM = r"(?:float|double|i\d+)"
_POINTER = re.compile(rf"(?P<type><\d+ x {_ITEM}>|{_ITEM})\* (?P<name>{_NAME})")
_POINTERS = re.compile(rf"<(?P<lanes>\d+) x (?P<type>{_ITEM})\*> (?P<name>{_NAME})")
_MASK = re.compile(rf"<\d+ x i1> (?:{_NAME}|<[^>]*>|zeroinitializer)")
_PLAIN = re.compile(rf"\s*(?:{_NAME} = )?(?:load|store|cmpxchg|atomicrmw) ")
_STACK_ARRAY = re.compile(rf"\s*({_NAME}) = alloca ([^{{]*), i\d+ (\d+)(.*)")
_VARIABLE = re.compile(rf"\s*({_NAME}) = (?:alloca|getelementptr inbounds {{)")


def _bytes(kind):
    lanes, item = re.fullmatch(rf"(?:<(\d+) x )?({_ITEM})>?", kind).groups()
    return int(lanes or 1) * ({"float": 4, "double": 8}.get(item) or int(item[1:]) // 8)


def _word(word):
    return f"ptr inttoptr (i64 {monitor.BASE + 8 * word} to ptr)"


class _Rewriter:
    def __init__(self, is_routine):
        self.is_routine, self.lines, self.variables = is_routine, [], set()
        self.tags = itertools.count(
            monitor.ROUTINE_STACK_TAGS if is_routine else monitor.KERNEL_STACK_TAGS
        )

    def value(self, instruction):
        self.lines.append(f"  %check{len(self.lines)} = {instruction}")
        return f"%check{len(self.lines) - 1}"

    def ask(self, function, *words):
        callee = self.value(f"load ptr, {_word(function)}")
        return self.value(f"call i64 {callee}({', '.join(f'i64 {word}' for word in words)})")

    def checked(self, line, pointer, start, stop):
        address = self.value(f"ptrtoint ptr {pointer['name']} to i64")
        plain = self.value(f"inttoptr i64 {self.ask(monitor.CHECK, address, start, stop)} to ptr")
        return plain.join(line.rsplit(pointer["name"], 1))

    def stack_array(self, name, item, count, rest):
        memory = self.value(f"alloca {item}, i32 {count}{rest}")
        address, size = self.value(f"ptrtoint ptr {memory} to i64"), int(count) * _bytes(item)
        tagged = self.ask(monitor.TAG, address, next(self.tags), 0, size)
        return f"  {name} = inttoptr i64 {tagged} to ptr"

    def masked(self, line):
        """Every live lane is in bounds if the first and the last are. With none, start > stop."""
        pointer = _POINTER.search(line)
        lanes = int(re.match(r"<(\d+)", pointer["type"])[1])
        size, mask, vector = _bytes(pointer["type"]) // lanes, _MASK.search(line)[0], f"i{lanes}"
        bits, ends = self.value(f"bitcast {mask} to {vector}"), []
        for count in ("cttz", "ctlz"):
            dead = self.value(f"call {vector} @llvm.{count}.{vector}({vector} {bits}, i1 0)")
            wide = self.value(f"zext {vector} {dead} to i4096")
            ends.append(self.value(f"mul i64 {self.value(f'trunc i4096 {wide} to i64')}, {size}"))
        return self.checked(
            line, pointer, ends[0], self.value(f"sub i64 {lanes * size}, {ends[1]}")
        )

    def gathered(self, line):
        pointers = _POINTERS.search(line)
        lanes, name = pointers["lanes"], pointers["name"]
        mask = self.value(f"zext {_MASK.search(line)[0]} to <{lanes} x i64>")
        self.lines.append(f"  store <{lanes} x i64> {mask}, {_word(monitor.MASK)}")
        self.lines.append(f"  store <{lanes} x ptr> {name}, {_word(monitor.ADDRESSES)}")
        self.ask(monitor.CHECK_LANES, lanes, _bytes(pointers["type"]))
        return line.replace(name, self.value(f"load <{lanes} x ptr>, {_word(monitor.ADDRESSES)}"))

    def rewritten(self, line):
        if line.startswith("define"):
            self.variables = set(re.findall(r'%"\.ret[^"]*"', line))
        elif array := _STACK_ARRAY.match(line):
            return self.stack_array(*array.groups())
        elif variable := _VARIABLE.match(line):
            self.variables.add(variable[1])
        elif _PLAIN.match(line) and re.findall(rf"\* ({_NAME})", line)[-1] not in self.variables:
            *_, pointer = _POINTER.finditer(line)
            return self.checked(line, pointer, 0, _bytes(pointer["type"]))
        elif re.search(r'call .*@"llvm\.masked\.(load|store)', line):
            return self.masked(line)
        elif re.search(r'call .*@"llvm\.masked\.(gather|scatter)', line):
            return self.gathered(line)
        elif self.is_routine and re.search(rf"call \w+ {_NAME}\(", line):
            for pointer in list(_POINTER.finditer(line)):  # LAPACK knows nothing of tags.
                line = self.checked(line, pointer, 0, 0)
        return line


def checked_routine(source):
    return _rewritten(source, is_routine=True)


def checked_kernel(source, count):
    """Its entry has the monitor tag the `count` arguments first."""
    inner = _rewritten(source, False).replace('define i64 @"entry"', "define internal i64 @inner")
    return f"""{inner}
define i64 @entry(i64 %arguments, i64 %task, i64 %thread) {{
  %launch = load ptr, {_word(monitor.LAUNCH)}
  %status = call i64 %launch(ptr @inner, i64 {count}, i64 %arguments, i64 %task, i64 %thread)
  ret i64 %status
}}
"""


def _rewritten(source, is_routine):
    rewriter = _Rewriter(is_routine)
    for line in source.splitlines():
        rewriter.lines.append(rewriter.rewritten(line))
    return "\n".join(rewriter.lines)
