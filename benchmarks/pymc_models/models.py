"""Typical PyMC models with seeded synthetic data. `MODELS` has a function that builds each."""

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from scipy.interpolate import BSpline
from scipy.special import expit

MODELS = {}


def model(build):
    def make():
        with pm.Model() as m:
            build(np.random.default_rng(0))
        return m

    MODELS[build.__name__] = make
    return make


@model
def eight_schools(r):
    s = r.uniform(9, 18, 8)
    mu, tau, z = pm.Normal("mu", 0, 5), pm.HalfCauchy("tau", 5), pm.Normal("z", shape=8)
    pm.Normal("y", pm.Deterministic("theta", mu + tau * z), s, observed=r.normal(8, s))


@model
def radon(r):
    g, x = r.integers(85, size=919), r.integers(2, size=919).astype(float)
    y = r.normal(1.5, 0.3, 85)[g] - 0.7 * x + r.normal(0, 0.7, 919)
    g, x = pm.Data("g", g), pm.Data("x", x)
    a = pm.Normal("mu_a", 0, 5) + pm.HalfNormal("s_a") * pm.Normal("z_a", shape=85)
    b = pm.Normal("mu_b", 0, 5) + pm.HalfNormal("s_b") * pm.Normal("z_b", shape=85)
    pm.Normal("y", a[g] + b[g] * x, pm.Exponential("sigma", 1), observed=y)


@model
def logistic(r):
    X = r.normal(size=(5000, 25))
    y = r.binomial(1, expit(X @ r.normal(0, 0.3, 25)))
    pm.Bernoulli("y", logit_p=pm.Normal("a") + X @ pm.Normal("b", shape=25), observed=y)


@model
def negative_binomial(r):
    X, g = r.normal(size=(2000, 5)), r.integers(40, size=2000)
    y = r.negative_binomial(3, 3 / (3 + np.exp(1 + X @ r.normal(0, 0.3, 5))))
    u = pm.ZeroSumNormal("u", pm.HalfNormal("s"), shape=40)
    mu = pt.exp(pm.Normal("a") + X @ pm.Normal("b", shape=5) + u[g])
    pm.NegativeBinomial("y", mu=mu, alpha=pm.Gamma("alpha", 2, 0.5), observed=y)


@model
def robust_horseshoe(r):
    X = r.normal(size=(300, 50))
    y = X[:, :3].sum(1) + r.standard_t(4, 300)
    scale = pm.HalfStudentT("tau", 2, 0.1) * pm.HalfCauchy("lam", 1, shape=50)
    mu = X @ (scale * pm.Normal("z", shape=50))
    pm.StudentT("y", nu=pm.Gamma("nu", 2, 0.1), mu=mu, sigma=pm.HalfNormal("s"), observed=y)


@model
def zero_inflated(r):
    x = r.normal(size=1000)
    y = r.poisson(np.exp(1 + 0.3 * x)) * r.binomial(1, 0.7, 1000)
    mu = pt.exp(pm.Normal("a") + pm.Normal("b") * x)
    pm.ZeroInflatedPoisson("y", psi=pm.Beta("psi", 2, 2), mu=mu, observed=y)


@model
def irt(r):
    y = r.binomial(1, expit(r.normal(size=(200, 1)) - r.normal(size=30)))
    theta, b = pm.Normal("theta", shape=200), pm.Normal("b", shape=30)
    pm.Bernoulli(
        "y", logit_p=pm.LogNormal("a", 0, 0.5, shape=30) * (theta[:, None] - b), observed=y
    )


@model
def lkj_slopes(r):
    g, X = r.integers(30, size=600), r.normal(size=(600, 3))
    y = (r.normal(size=(30, 3))[g] * X).sum(1) + r.normal(size=600)
    chol, _, _ = pm.LKJCholeskyCov("L", n=3, eta=2, sd_dist=pm.Exponential.dist(1, shape=3))
    b = pm.Normal("mu", shape=3) + pm.Normal("z", shape=(30, 3)) @ chol.T
    pm.Normal("y", (b[g] * X).sum(1), pm.HalfNormal("s"), observed=y)


@model
def mvnormal(r):
    y = r.normal(size=(500, 5)) @ r.normal(size=(5, 5))
    chol, _, _ = pm.LKJCholeskyCov("L", n=5, eta=2, sd_dist=pm.HalfNormal.dist(3, shape=5))
    pm.MvNormal("y", pm.Normal("mu", shape=5), chol=chol, observed=y)


@model
def mixture(r):
    y = r.normal(np.array([-3.0, 0, 3])[r.integers(3, size=1000)], 0.8)
    ordered = pm.distributions.transforms.ordered
    mu = pm.Normal("mu", 0, 5, shape=3, transform=ordered, initval=[-2.0, 0, 2])
    pm.NormalMixture(
        "y", pm.Dirichlet("w", np.ones(3)), mu, pm.HalfNormal("s", shape=3), observed=y
    )


@model
def ordinal(r):
    X = r.normal(size=(1000, 4))
    y = np.digitize(X @ r.normal(size=4) + r.logistic(size=1000), [-2, -0.5, 0.5, 2])
    ordered = pm.distributions.transforms.ordered
    c = pm.Normal("c", 0, 3, shape=4, transform=ordered, initval=[-2, -0.5, 0.5, 2])
    pm.OrderedLogistic("y", X @ pm.Normal("b", shape=4), c, observed=y, compute_p=False)


@model
def softmax_regression(r):
    X, y = r.normal(size=(1000, 6)), r.integers(4, size=1000)
    pm.Categorical("y", logit_p=X @ pm.ZeroSumNormal("W", shape=(6, 4)), observed=y)


@model
def censored(r):
    x = r.normal(size=1000)
    y = np.clip(x + r.normal(size=1000), -1, 2)
    latent = pm.Normal.dist(pm.Normal("a") + pm.Normal("b") * x, pm.HalfNormal("s"))
    pm.Censored("y", latent, lower=-1, upper=2, observed=y)


@model
def survival_weibull(r):
    x = r.normal(size=500)
    t = np.minimum(r.weibull(1.5, 500) * np.exp(0.3 * x), 1.5)
    latent = pm.Weibull.dist(pm.Gamma("k", 2, 1), pt.exp(pm.Normal("a") + pm.Normal("b") * x))
    pm.Censored("t", latent, lower=None, upper=1.5, observed=t)


@model
def truncated_gamma(r):
    y = r.gamma(3, 1, 2000)
    latent = pm.Gamma.dist(pm.LogNormal("k"), pm.LogNormal("rate"))
    pm.Truncated("y", latent, lower=None, upper=5, observed=y[y < 5][:500])


@model
def censored_student(r):
    y = np.minimum(r.standard_t(5, 300), 1.5)
    latent = pm.StudentT.dist(
        nu=pm.Gamma("nu", 2, 0.1), mu=pm.Normal("m"), sigma=pm.HalfNormal("s")
    )
    pm.Censored("y", latent, lower=None, upper=1.5, observed=y)


@model
def gp_marginal(r):
    X = np.sort(r.uniform(0, 10, 100))[:, None]
    cov = pm.HalfNormal("eta") ** 2 * pm.gp.cov.Matern52(1, pm.Gamma("ell", 2, 1))
    y = np.sin(X[:, 0]) + r.normal(0, 0.3, 100)
    pm.gp.Marginal(cov_func=cov).marginal_likelihood("y", X, y, sigma=pm.HalfNormal("s"))


@model
def gp_latent(r):
    X = np.linspace(0, 10, 40)[:, None]
    cov = pm.HalfNormal("eta") ** 2 * pm.gp.cov.ExpQuad(1, pm.Gamma("ell", 2, 1))
    f = pm.gp.Latent(cov_func=cov).prior("f", X)
    pm.Poisson("y", pt.exp(f), observed=r.poisson(np.exp(np.sin(X[:, 0]))))


@model
def hsgp(r):
    X = np.sort(r.uniform(0, 10, 1000))[:, None]
    cov = pm.HalfNormal("eta") ** 2 * pm.gp.cov.Matern52(1, pm.InverseGamma("ell", 5, 5))
    f = pm.gp.HSGP(m=[40], c=1.5, cov_func=cov).prior("f", X)
    pm.Normal("y", f, pm.HalfNormal("s"), observed=np.sin(X[:, 0]) + r.normal(0, 0.3, 1000))


@model
def autoregression(r):
    y = np.convolve(r.normal(size=520), 0.7 ** np.arange(21), "valid")
    rho, start = pm.Normal("rho", 0, 0.5, shape=4), pm.Normal.dist(0, 5, shape=3)
    pm.AR("y", rho, sigma=pm.HalfNormal("s"), constant=True, init_dist=start, observed=y)


@model
def stochastic_volatility(r):
    y = r.normal(size=1000) * np.exp(np.cumsum(r.normal(0, 0.05, 1000)))
    start = pm.Normal.dist(0, 1)
    h = pm.GaussianRandomWalk("h", sigma=pm.Exponential("s", 10), init_dist=start, shape=1000)
    pm.StudentT("y", nu=pm.Exponential("nu", 0.1), lam=pt.exp(-2 * h), observed=y)


@model
def garch(r):
    a, b = pm.Uniform("a", 0, 0.4), pm.Uniform("b", 0, 0.6)
    pm.GARCH11("y", pm.HalfNormal("w"), a, b, initial_vol=1.0, observed=r.normal(size=500))


@model
def kalman(r):
    y = np.cumsum(np.cumsum(r.normal(0, 0.05, 200))) + r.normal(size=200)
    T, Q, h = (
        np.array([[1.0, 1], [0, 1]]),
        pt.diag(pm.HalfNormal("q", shape=2) ** 2),
        pm.HalfNormal("h"),
    )

    def step(y, a, P, Q, h):
        v, F = y - a[0], P[0, 0] + h**2
        K = P[:, 0] / F
        ll = -0.5 * (pt.log(F) + v**2 / F)
        return T @ (a + K * v), T @ (P - pt.outer(K, K) * F) @ T.T + Q, ll

    start = [pt.zeros(2), 10 * pt.eye(2), None]
    *_, ll = pytensor.scan(step, [pt.as_tensor(y)], start, [Q, h], return_updates=False)
    pm.Potential("ll", ll.sum())


@model
def splines(r):
    x = np.sort(r.uniform(0, 1, 800))
    B = BSpline.design_matrix(x, np.r_[0, 0, 0, np.linspace(0, 1, 16), 1, 1, 1], 3).toarray()
    w = pt.cumsum(pm.Normal("z", shape=B.shape[1])) * pm.HalfNormal("tau")
    pm.Normal("y", B @ w, pm.HalfNormal("s"), observed=np.sin(6 * x) + r.normal(0, 0.3, 800))


def grid(n):
    line = np.eye(n, k=1) + np.eye(n, k=-1)
    return (np.kron(line, np.eye(n)) + np.kron(np.eye(n), line)).astype(int)


@model
def car(r):
    tau, alpha = pm.Gamma("tau", 2, 2), pm.Beta("alpha", 1, 1)
    phi = pm.CAR("phi", mu=np.zeros(100), W=grid(10), alpha=alpha, tau=tau)
    pm.Poisson("y", pt.exp(pm.Normal("a") + phi), observed=r.poisson(5, 100))


@model
def bym(r):
    phi, theta, rho = (
        pm.ICAR("phi", W=grid(15)),
        pm.Normal("theta", shape=225),
        pm.Beta("rho", 1, 1),
    )
    u = pm.HalfNormal("s") * (pt.sqrt(1 - rho) * theta + pt.sqrt(rho) * phi)
    pm.Poisson("y", pt.exp(pm.Normal("a") + u), observed=r.poisson(5, 225))


@model
def dirichlet_multinomial(r):
    y = r.multinomial(50, r.dirichlet(np.ones(8) * 3, 100))
    a = pm.Dirichlet("frac", np.ones(8)) * pm.LogNormal("conc", 1, 1)
    pm.DirichletMultinomial("y", n=50, a=a, observed=y)


@model
def von_mises(r):
    pm.VonMises("y", pm.Normal("mu"), pm.HalfNormal("kappa", 5), observed=r.vonmises(0.5, 3, 300))
