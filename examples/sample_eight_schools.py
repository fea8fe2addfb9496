"""Sample a hierarchical model by Hamiltonian Monte Carlo, with many chains in one compiled step.

The data are the effects of coaching on SAT scores at eight schools, from D. B. Rubin (1981),
"Estimation in parallel randomized experiments", Journal of Educational Statistics 6(4). They are
rounded as they are usually quoted. The priors are this example's own.

    mean ~ Normal(0, 10)                    effect[j] ~ Normal(mean, spread)
    spread ~ HalfNormal(10)                 ESTIMATES[j] ~ Normal(effect[j], ERRORS[j])
"""

import argparse

import matplotlib.pyplot as plt
import numpy as np
from tqdm import trange

import symgrad
import symgrad.tensor as st

ESTIMATES = np.array([28.0, 8, -3, 7, -1, 1, 18, 12])
ERRORS = np.array([15.0, 10, 16, 11, 9, 11, 10, 18])
CHAINS, WARM_UP, LEAPS, SCALE = 16, 500, 12, 10

parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
parser.add_argument("--draws", type=int, default=20000, help="draws kept from each chain")
parser.add_argument("--plot", default="sample_eight_schools.png", help="where to save the plot")
options = parser.parse_args()


def model(position):
    """Each row holds a chain's ten unknowns, in units of their priors: this avoids a funnel."""
    mean, spread = SCALE * position[:, :1], SCALE * st.exp(position[:, 1:2])
    return mean, spread, mean + spread * position[:, 2:]


def potential(position):
    """Minus the log posterior of each chain, up to a constant."""
    mean, spread, effects = model(position)
    scores = [mean / SCALE, spread / SCALE, position[:, 2:], (ESTIMATES - effects) / ERRORS]
    log_jacobian = position[:, 1]  # The spread is sampled by its logarithm.
    return sum((x**2).sum(axis=1) for x in scores) / 2 - log_jacobian


def energy(position, momentum):
    return potential(position) + (momentum**2).sum(axis=1) / 2


def leapfrog(position, momentum, step):
    halfway = position + step / 2 * momentum
    momentum = momentum - step * symgrad.grad(potential(halfway).sum(), halfway)
    return halfway + step / 2 * momentum, momentum


stream = st.random.RandomStream(0)
position = symgrad.shared(np.random.default_rng(0).uniform(-1, 1, (CHAINS, 10)), shape=(CHAINS, 10))
momentum = stream.normal(size=(CHAINS, 10))
step = stream.uniform(0.05, 0.3, size=(CHAINS, 1))  # A fixed step could bring a path full circle.
(positions, momenta), _ = symgrad.scan(
    leapfrog, outputs_info=[position, momentum], non_sequences=step, n_steps=LEAPS
)
gain = energy(position, momentum) - energy(positions[-1], momenta[-1])
accepted = st.log(stream.uniform(size=CHAINS)) < gain
moved = st.where(accepted[:, None], positions[-1], position)
outputs = [st.concatenate(model(moved), axis=1), accepted]
draw = symgrad.function([], outputs, updates={position: moved})

history = [draw() for _ in trange(WARM_UP + options.draws, unit="draw")]
samples, acceptances = map(np.concatenate, zip(*history[WARM_UP:], strict=True))
print(f"accepted: {acceptances.mean():.2f}")
for name, column in zip(["mean", "spread", *"ABCDEFGH"], samples.T, strict=True):
    print(f"{name:>6}: {column.mean():5.2f} +- {column.std():.2f}")

figure, (left, right) = plt.subplots(1, 2, figsize=(9, 3.2), layout="constrained")
low, middle, high = np.quantile(samples[:, 2:], [0.025, 0.5, 0.975], axis=0)
places = np.arange(8)
left.errorbar(places - 0.12, ESTIMATES, 1.96 * ERRORS, fmt="o", color="gray", label="school alone")
left.errorbar(places + 0.12, middle, [middle - low, high - middle], fmt="o", label="posterior")
left.set_xticks(places, "ABCDEFGH")
left.set(title="Effects, with 95% intervals", xlabel="school", ylabel="SAT points")
left.legend(ncols=2, loc="upper center")
right.hist(samples[:, 1], bins=60, density=True)
right.set(title="Spread between schools", xlabel="SAT points", ylabel="posterior density")
figure.savefig(options.plot)
