"""The survey's programs. Each line is an expression, and then its arguments.

An argument is a kind and a shape. The kinds are f (float32) and d (float64), which are normal, s
(sorted), p (positive definite matrices) and i (integers below the number after the slash). A line
that starts with "grad" also takes the gradient of the sum of squares of its result.
"""

from typing import NamedTuple

import numpy as np

_LINES = """
x * y + 1                                | x=f:2000,2000 y=f:2000,2000
exp(-x * x) * sin(x)                     | x=d:2000000
where(x > 0, x, expm1(x))                | x=f:4000000
x * y[:, None]                           | x=f:1000000,3 y=f:1000000
x - y                                    | x=d:500000,4 y=d:4
x * y[:, None]                           | x=f:3,1000000 y=f:3
x[:, None] * y                           | x=f:1000000 y=f:4
x + x.T                                  | x=f:2000,2000
grad tanh(x) * y                         | x=f:1000,1000 y=f:1000
grad log1p(exp(x)) * y[:, None]          | x=d:300000,3 y=d:300000
grad abs(x) ** 1.7                       | x=d:500000
grad erf(x) + gammaln(x * x + 1)         | x=d:300000
x.sum()                                  | x=f:8000000
x.sum(0)                                 | x=d:2000,2000
x.sum(1)                                 | x=d:2000,2000
x.sum(0)                                 | x=d:1000000,3
x.sum(1)                                 | x=d:1000000,3
x.sum(0)                                 | x=d:4,1000000
x.sum(1)                                 | x=f:4,1000000
x.sum(1)                                 | x=f:1000,1000,4
x.sum(1)                                 | x=f:100000,4,8
x.mean((0, 2, 3))                        | x=f:32,64,32,32
amax(x, 1)                               | x=f:1000000,4
amax(x, 0)                               | x=f:2000,2000
argmax(x, 1)                             | x=f:4000,1000
argmax(x, 1)                             | x=f:500000,5
argmax(x, 0)                             | x=f:1000,4000
var(x, 0)                                | x=d:500000,6
grad var(x, 1)                           | x=f:1000,1000
grad sqrt((x * x).sum(1))                | x=d:500000,3
grad logsumexp(x, 1)                     | x=f:300000,5
grad logsumexp(x, 0)                     | x=d:8,200000
grad softmax(x, 1)                       | x=d:1,1000000
grad softmax(x, 1)                       | x=f:64,10,2000
grad y * (x - x.mean(0)) / var(x, 0)     | x=f:4096,256 y=f:256
grad amax(x, 1)                          | x=f:2000,1000
grad x.prod(1)                           | x=d:200000,6
cumsum(x, 0)                             | x=d:4000000
cumsum(x, 0)                             | x=f:2000,2000
cumsum(x, 1)                             | x=d:500000,4
grad cumsum(x, 1)                        | x=f:1000,1000
moveaxis(x, 1, 3) + 1                    | x=f:16,3,256,256
moveaxis(x, 3, 1) + 1                    | x=f:16,256,256,3
moveaxis(x, 1, 3) + 1                    | x=f:16,64,56,56
x.T + 1                                  | x=d:3,1000000
x.T + 1                                  | x=d:1000000,3
x[::2] + x[1::2]                         | x=f:8000000
grad x[::2] * x[1::2]                    | x=f:4000000
grad x[::2, ::2]                         | x=f:2000,2000
grad x[1:] - x[:-1]                      | x=d:2000000
grad x[:, 0] * x[:, 1] - x[:, 2]         | x=d:700000,3
flip(x, (0, 1)) + 1                      | x=f:2000,2000
grad roll(x, 3, 1) - x                   | x=f:1500,1500
concatenate([x, y], 1)                   | x=f:1000000,2 y=f:1000000,3
stack([x, y, x * y], 1)                  | x=d:1000000 y=d:1000000
tile(x, (4, 4))                          | x=f:500,500
repeat(x, 3, 0)                          | x=f:1500000
grad pad_edges(x, 2)                     | x=f:1500,1500
tril(x)                                  | x=d:1500,1500
x[k]                                     | x=d:1000000 k=i:1000000/1000000
x[k]                                     | x=f:50000,64 k=i:50000/50000
x[:, k]                                  | x=f:1000,2000 k=i:2000/2000
grad x[k]                                | x=d:1000,3 k=i:500000/1000
grad x[k] * y                            | x=f:100000 k=i:1000000/100000 y=f:1000000
take_along_axis(x, k, 1)                 | x=f:100000,20 k=i:100000,5/20
bincount(k)                              | k=i:3000000/1000
searchsorted(x, y)                       | x=s:100000 y=d:500000
sort(x, 0)                               | x=d:1000000
sort(x, 1)                               | x=f:200000,8
argsort(x, 1)                            | x=f:1000,500
x @ y                                    | x=f:1024,1024 y=f:1024,1024
x @ y                                    | x=d:700,700 y=d:700,700
x @ y                                    | x=f:3000,3000 y=f:3000
y @ x                                    | x=d:2000,2000 y=d:2000
x @ y                                    | x=d:1000000,3 y=d:3
x @ y                                    | x=f:500000,3 y=f:3,3
x.T @ x                                  | x=d:200000,10
x @ y                                    | x=d:100000,3,3 y=d:100000,3,3
x @ y                                    | x=f:64,128,64 y=f:64,64,128
x @ y                                    | x=f:1,512,512 y=f:1,512,512
einsum("bij,bj->bi", x, y)               | x=d:200000,4,4 y=d:200000,4
grad tanh(x @ y + z)                     | x=f:4096,256 y=f:256,256 z=f:256
grad x @ y                               | x=d:2000,5 y=d:5
grad ((x[:, None] - y) ** 2).sum(2)      | x=f:1000,3 y=f:1000,3
grad softmax(x @ y.mT / 8, 2) @ z        | x=f:4,1024,64 y=f:4,1024,64 z=f:4,1024,64
trace(x @ y)                             | x=d:500,500 y=d:500,500
convolve(x, y)                           | x=f:1,1,1,1000000 y=f:1,1,1,31
convolve(x, y)                           | x=f:1,64,56,56 y=f:64,64,3,3
grad convolve(x, y)                      | x=f:16,16,32,32 y=f:32,16,3,3
grad max_pool(x)                         | x=f:32,32,32,32
det(x)                                   | x=d:100000,3,3
inv(x)                                   | x=p:20000,4,4
solve(x, y)                              | x=p:1000,1000 y=d:1000,10
cholesky(x)                              | x=p:1200,1200
cholesky(x)                              | x=p:2000,10,10
triangle_of_qr(x)                        | x=d:1500,400
eigvalsh(x)                              | x=p:400,400
grad slogdet(x)[1]                       | x=p:500,500
"""


class Program(NamedTuple):
    expression: str
    has_gradient: bool
    specifications: dict[str, str]

    def __str__(self) -> str:
        shapes = " ".join(dict.fromkeys(self.specifications.values()))
        return f"{'grad ' * self.has_gradient}{self.expression}  [{shapes}]"

    def arguments(self) -> dict[str, np.ndarray]:
        random = np.random.default_rng(0)
        return {name: _array(random, text) for name, text in self.specifications.items()}


def _array(random: np.random.Generator, text: str) -> np.ndarray:
    kind, (lengths, _, bound) = text[0], text[2:].partition("/")
    shape = [int(length) for length in lengths.split(",")]
    if kind == "i":
        return random.integers(int(bound), size=shape)
    items = random.standard_normal(shape, "float32" if kind == "f" else "float64")
    if kind == "p":
        return items @ items.mT / shape[-1] + np.eye(shape[-1])
    return np.sort(items) if kind == "s" else items


def _program(line: str) -> Program:
    expression, arguments = (part.strip() for part in line.split("|"))
    specifications = dict(item.split("=") for item in arguments.split())
    return Program(expression.removeprefix("grad "), line.startswith("grad "), specifications)


PROGRAMS = [_program(line) for line in _LINES.strip().splitlines()]
