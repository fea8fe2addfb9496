"""Sample a PyMC model of coaching in eight schools (Rubin, 1981), and plot its posterior."""

import argparse

import matplotlib.pyplot as plt
import numpy as np
import pymc as pm

import symgrad.pymc

EFFECTS = np.array([28, 8, -3, 7, -1, 1, 18, 12])
ERRORS = np.array([15, 10, 16, 11, 9, 11, 10, 18])
SCHOOLS = list("ABCDEFGH")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--plot", default="pymc_schools.png", help="where to save the plot")
    path = parser.parse_args().plot

    with pm.Model(coords={"school": SCHOOLS}):
        mu, tau = pm.Normal("mu", 0, 5), pm.HalfCauchy("tau", 5)
        theta = pm.Deterministic("theta", mu + tau * pm.Normal("z", dims="school"), dims="school")
        pm.Normal("effect", theta, ERRORS, observed=EFFECTS, dims="school")
        draws = symgrad.pymc.sample(random_seed=0, target_accept=0.95).posterior

    for name in ("mu", "tau"):
        print(f"{name}: mean {float(draws[name].mean()):.2f}, sd {float(draws[name].std()):.2f}")
    low, middle, high = draws["theta"].quantile([0.05, 0.5, 0.95], ["chain", "draw"]).values
    figure, (left, right) = plt.subplots(1, 2, figsize=(8, 3), layout="constrained")
    left.errorbar(SCHOOLS, middle, [middle - low, high - middle], fmt="o", label="posterior, 90%")
    left.plot(SCHOOLS, EFFECTS, "x", label="observed")
    left.set(xlabel="school", ylabel="effect of coaching")
    left.legend()
    right.hist(draws["tau"].values.ravel(), bins=50, range=(0, 20), density=True)
    right.set(xlabel="tau, the spread between schools", ylabel="posterior density")
    figure.savefig(path, dpi=100)


if __name__ == "__main__":
    main()
