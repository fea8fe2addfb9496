"""A hierarchical model of 40 blocks, each with its own data, sizes, priors and likelihood."""

from typing import Any

import numpy as np

from benchmarks.workload import Workload

BLOCKS, COVARIATES = 40, 3


def log_density(math: Any, softplus: Any, parameters: Any, held: Any) -> Any:
    centre, *own = parameters
    total = -0.5 * (centre**2).sum()
    for block, (effects, slopes, log_scale) in enumerate(zip(*[iter(own)] * 3, strict=True)):
        scale, seen = math.exp(log_scale), held[f"seen{block}"]
        total -= 0.5 * (effects**2).sum() + 0.5 * ((slopes - centre) ** 2).sum() / (1 + block / 20)
        total += log_scale - math.log1p((scale / (2 + block / 10)) ** 2)
        mean = scale * effects[held[f"groups{block}"]] + held[f"design{block}"] @ slopes
        if block % 3 == 0:
            total -= 0.5 * ((seen - mean) ** 2).sum()
        else:
            total += (seen * mean - (softplus if block % 3 == 1 else math.exp)(mean)).sum()
    return total


class Hierarchy(Workload):
    name = "hierarchy"

    def generate(self, random: np.random.Generator) -> None:
        self.arguments, held = [random.normal(size=COVARIATES)], {}
        for block in range(self.scaled(BLOCKS)):
            groups, rows = random.integers(5, 30), random.integers(100, 600)
            self.arguments += [0.3 * random.normal(size=n) for n in (groups, COVARIATES)]
            self.arguments.append(np.array(random.normal(-1, 0.2)))
            held[f"groups{block}"] = random.integers(groups, size=rows)
            held[f"design{block}"] = random.normal(size=(rows, COVARIATES))
            held[f"seen{block}"] = random.integers(2, size=rows).astype("float64")
        self.held = held

    def symbolic(self, library: Any, *parameters: Any, **held: Any) -> Any:
        return log_density(library.tensor, library.tensor.softplus, parameters, held)

    def jax(self, jax: Any, *parameters: Any, **held: Any) -> Any:
        return log_density(jax.numpy, jax.nn.softplus, parameters, held)
