"""Fit a Poisson regression of visits to the doctor by Newton's method, on a Dask cluster.

The data are 20,190 records of the RAND Health Insurance Experiment, collected by the RAND
Corporation and in the public domain, as statsmodels bundles them from the data of Cameron and
Trivedi (2005), "Microeconometrics: Methods and Applications". To stand in for a large table they
are repeated, a copy to a chunk, which leaves the fit as it is.
"""

import argparse

import dask.array
import numpy as np
from dask.distributed import Client, LocalCluster
from tqdm import tqdm

import symgrad
import symgrad.tensor as st
from symgrad import distributed

PREDICTORS = {
    "lncoins": "log of coinsurance",
    "idp": "individual deductible",
    "lpi": "log of incentive payment",
    "fmde": "log of MDE / coinsurance",
    "physlm": "physical limitation",
    "disea": "chronic diseases",
    "hlthg": "good health",
    "hlthf": "fair health",
    "hlthp": "poor health",
}


def fit(design, visits, client):
    """The model is written for whole arrays. symgrad cuts it at each sum over the rows."""
    X, y, w = st.matrix("X"), st.vector("y"), st.vector("w")
    rates = st.exp(X @ w)
    gradient = symgrad.grad((rates - y * (X @ w)).mean(), w)
    hessian = (X.T * rates) @ X / X.shape[0]
    data = {X: design, y: visits}
    newton_step = distributed.function([w], st.linalg.solve(hessian, gradient), data, client=client)

    estimate = np.zeros(design.shape[1])
    estimate[0] = 1  # The intercept: a few visits each.
    with tqdm(unit="step") as progress:
        for _ in range(25):
            step = newton_step(estimate)
            estimate -= step
            progress.update()
            progress.set_postfix(change=np.abs(step).max())
            if np.abs(step).max() < 1e-8:
                return estimate
    raise RuntimeError("Newton's method did not converge in 25 steps")


def main():
    # Dask's workers import this file too, and they need neither of these.
    import matplotlib.pyplot as plt
    from statsmodels.datasets import randhie

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--copies", type=int, default=200, help="how often to repeat the records")
    parser.add_argument("--plot", default="regress_on_cluster.png", help="where to save the plot")
    options = parser.parse_args()

    table = randhie.load_pandas().data
    design = np.column_stack([np.ones(len(table)), table[list(PREDICTORS)]])
    design, visits = (
        dask.array.concatenate([dask.array.from_array(x, chunks=-1)] * options.copies)
        for x in (design, table["mdvis"].to_numpy(float))
    )
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, dashboard_address="127.0.0.1:0") as cluster,
        Client(cluster) as client,
    ):
        estimate = fit(design, visits, client)

    print(f"{len(visits):,} rows in {visits.npartitions} chunks")
    for name, value in zip(["intercept", *PREDICTORS], estimate, strict=True):
        print(f"{name:>9}: {value:9.6f}")

    figure, axes = plt.subplots(figsize=(7, 3.2), layout="constrained")
    axes.barh(list(PREDICTORS.values()), 100 * np.expm1(estimate[1:]))
    axes.axvline(0, color="black", linewidth=0.8)
    axes.set(xlabel="% more visits for each unit (health is against excellent)")
    figure.savefig(options.plot)


if __name__ == "__main__":
    main()
