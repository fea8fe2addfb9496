"""Each of PyMC's distributions and transforms, against PyTensor."""

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
import scipy.sparse
from pymc.distributions import transforms

import symgrad
from tests.pymc.reference import assert_agrees, no_kernels  # noqa: F401

pytestmark = pytest.mark.filterwarnings(
    "error:symgrad has no translation",
    *("ignore:Support point not defined", "ignore:The sum_to_1", "ignore:SplineWrapper should"),
)

REAL, POSITIVE, UNIT = np.array([[-1.3, 0.2, 2.5], [0.3, 1.1, 4.0], [0.05, 0.4, 0.9]])
COUNTS, RING = np.array([0, 2, 5]), 1 - np.eye(3)
COVARIANCE = np.array([[2.0, 0.5, -0.3], [0.5, 1.0, 0.2], [-0.3, 0.2, 1.5]])
ROWS, SHARES = np.array([REAL, UNIT]), np.array([0.2, 0.3, 0.5])


def start(shape=()):
    return pm.Normal.dist(0, 2, shape=shape)


def shifted_log_normal(m, s, size):
    return pt.exp(pm.Normal.dist(m, s, size=size)) - 3


def laplace_logp(x, m, s):
    return -abs(x - m) / s - pt.log(2 * s)


# The data, and the arguments in terms of a real m, positive s and t, and a probability p.
CONTINUOUS = {
    "AsymmetricLaplace": (REAL, lambda m, s, t, p: dict(mu=m, b=s, kappa=t)),
    "Beta": (UNIT, lambda m, s, t, p: dict(alpha=s, beta=t)),
    "Cauchy": (REAL, lambda m, s, t, p: dict(alpha=m, beta=s)),
    "ChiSquared": (POSITIVE, lambda m, s, t, p: dict(nu=s)),
    "ExGaussian": (REAL, lambda m, s, t, p: dict(mu=m, sigma=s, nu=t)),
    "Exponential": (POSITIVE, lambda m, s, t, p: dict(lam=s)),
    "Flat": (REAL, lambda m, s, t, p: {}),
    "Gamma": (POSITIVE, lambda m, s, t, p: dict(mu=s, sigma=t)),
    "Gumbel": (REAL, lambda m, s, t, p: dict(mu=m, beta=s)),
    "HalfCauchy": (POSITIVE, lambda m, s, t, p: dict(beta=s)),
    "HalfFlat": (POSITIVE, lambda m, s, t, p: {}),
    "HalfNormal": (POSITIVE, lambda m, s, t, p: dict(tau=s)),
    "HalfStudentT": (POSITIVE, lambda m, s, t, p: dict(nu=s, sigma=t)),
    "Interpolated": (UNIT, lambda m, s, t, p: dict(x_points=REAL, pdf_points=POSITIVE)),
    "InverseGamma": (POSITIVE, lambda m, s, t, p: dict(alpha=s, beta=t)),
    "Kumaraswamy": (UNIT, lambda m, s, t, p: dict(a=s, b=t)),
    "Laplace": (REAL, lambda m, s, t, p: dict(mu=m, b=s)),
    "Logistic": (REAL, lambda m, s, t, p: dict(mu=m, s=s)),
    "LogitNormal": (UNIT, lambda m, s, t, p: dict(mu=m, sigma=s)),
    "LogNormal": (POSITIVE, lambda m, s, t, p: dict(mu=m, sigma=s)),
    "Moyal": (REAL, lambda m, s, t, p: dict(mu=m, sigma=s)),
    "Normal": (REAL, lambda m, s, t, p: dict(mu=m, sigma=s)),
    "Pareto": (POSITIVE + 1, lambda m, s, t, p: dict(alpha=s, m=p)),
    "Rice": (POSITIVE, lambda m, s, t, p: dict(nu=s, sigma=1 + t)),
    "SkewNormal": (REAL, lambda m, s, t, p: dict(mu=m, sigma=s, alpha=t - 2)),
    "SkewStudentT": (REAL, lambda m, s, t, p: dict(a=s, b=t, mu=m, sigma=1 + p)),
    "StudentT": (REAL, lambda m, s, t, p: dict(nu=t, mu=m, sigma=s)),
    "Triangular": (UNIT, lambda m, s, t, p: dict(lower=-s, c=p, upper=1 + t)),
    "TruncatedNormal": (UNIT, lambda m, s, t, p: dict(mu=m, sigma=s, lower=-p, upper=1 + t)),
    "Uniform": (UNIT, lambda m, s, t, p: dict(lower=-s, upper=1 + t)),
    "VonMises": (REAL, lambda m, s, t, p: dict(mu=m, kappa=s)),
    "Wald": (POSITIVE, lambda m, s, t, p: dict(mu=s, lam=t)),
    "Weibull": (POSITIVE, lambda m, s, t, p: dict(alpha=p + 0.5, beta=t)),
    "CAR": (REAL, lambda m, s, t, p: dict(mu=m * UNIT, W=RING, alpha=p, tau=s)),
    "CAR sparse": (
        REAL,
        lambda m, s, t, p: dict(mu=m * UNIT, W=scipy.sparse.csr_matrix(RING), alpha=p, tau=s),
    ),
    "ICAR": (REAL, lambda m, s, t, p: dict(W=RING.astype(int), sigma=s)),
    "Dirichlet": (SHARES, lambda m, s, t, p: dict(a=pt.stack([s, t, p]))),
    "KroneckerNormal": (
        ROWS.ravel(),
        lambda m, s, t, p: dict(
            mu=m * np.ones(6), covs=[COVARIANCE * s, COVARIANCE[1:, 1:]], sigma=t
        ),
    ),
    "MatrixNormal": (
        ROWS,
        lambda m, s, t, p: dict(mu=m * ROWS, rowcov=COVARIANCE[1:, 1:] * t, colcov=COVARIANCE * s),
    ),
    "MvNormal": (ROWS, lambda m, s, t, p: dict(mu=m * UNIT, cov=COVARIANCE + s * np.eye(3))),
    "MvNormal tau": (ROWS, lambda m, s, t, p: dict(mu=m * UNIT, tau=COVARIANCE * s)),
    "MvNormal stack": (
        ROWS,
        lambda m, s, t, p: dict(cov=pt.stack([s, t])[:, None, None] * COVARIANCE),
    ),
    "MvStudentT": (ROWS, lambda m, s, t, p: dict(nu=t, mu=m * UNIT, chol=np.tril(COVARIANCE) * s)),
    "StickBreakingWeights": (SHARES, lambda m, s, t, p: dict(alpha=s, K=2)),
    "Wishart": (COVARIANCE, lambda m, s, t, p: dict(nu=t + 3, V=COVARIANCE)),
    "ZeroSumNormal": (REAL - REAL.mean(), lambda m, s, t, p: dict(sigma=s)),
    "AR": (
        ROWS,
        lambda m, s, t, p: dict(rho=[m, p, -p], constant=True, sigma=s, init_dist=start()),
    ),
    "EulerMaruyama": (
        REAL,
        lambda m, s, t, p: dict(
            dt=0.1, sde_fn=lambda x, a, b: (a * x, b), sde_pars=(m, s), init_dist=start()
        ),
    ),
    "GARCH11": (REAL, lambda m, s, t, p: dict(omega=s, alpha_1=p / 2, beta_1=p / 3, initial_vol=t)),
    "GaussianRandomWalk": (ROWS, lambda m, s, t, p: dict(mu=m, sigma=s, init_dist=start())),
    "MvGaussianRandomWalk": (
        ROWS,
        lambda m, s, t, p: dict(
            mu=m * UNIT, cov=COVARIANCE * s, init_dist=pm.MvNormal.dist(REAL, COVARIANCE)
        ),
    ),
    "MvStudentTRandomWalk": (
        ROWS,
        lambda m, s, t, p: dict(
            nu=t, mu=m * UNIT, scale=COVARIANCE * s, init_dist=pm.MvNormal.dist(REAL, COVARIANCE)
        ),
    ),
    "RandomWalk": (
        REAL,
        lambda m, s, t, p: dict(innovation_dist=pm.Laplace.dist(m, s), init_dist=start()),
    ),
    "Mixture": (
        REAL,
        lambda m, s, t, p: dict(w=[p, 1 - p], comp_dists=[start(), pm.Cauchy.dist(m, s)]),
    ),
    "NormalMixture": (REAL, lambda m, s, t, p: dict(w=[p, 1 - p], mu=[m, -m], sigma=[s, t])),
    "HurdleGamma": (COUNTS / 2, lambda m, s, t, p: dict(psi=p, alpha=s, beta=t)),
    "HurdleLogNormal": (COUNTS / 2, lambda m, s, t, p: dict(psi=p, mu=m, sigma=s)),
    "CustomDist": (REAL, lambda m, s, t, p: dict(params=(m, s), dist=shifted_log_normal)),
    "CustomDist logp": (REAL, lambda m, s, t, p: dict(params=(m, s), logp=laplace_logp)),
}
DISCRETE = {
    "Bernoulli": (COUNTS % 2, lambda m, s, t, p: dict(logit_p=m)),
    "BetaBinomial": (COUNTS, lambda m, s, t, p: dict(n=5, alpha=s, beta=t)),
    "Binomial": (COUNTS, lambda m, s, t, p: dict(n=5, p=p)),
    "Categorical": (COUNTS % 3, lambda m, s, t, p: dict(logit_p=m * REAL + p * COVARIANCE)),
    "DiracDelta": (COUNTS, lambda m, s, t, p: dict(c=pt.where(m > -99, COUNTS, 0))),
    "DirichletMultinomial": (COUNTS, lambda m, s, t, p: dict(n=7, a=pt.stack([s, t, p]))),
    "DiscreteUniform": (COUNTS, lambda m, s, t, p: dict(lower=-s, upper=5 + t)),
    "DiscreteWeibull": (COUNTS, lambda m, s, t, p: dict(q=p, beta=s / (1 + s))),
    "Geometric": (COUNTS + 1, lambda m, s, t, p: dict(p=p)),
    "HurdleNegativeBinomial": (COUNTS, lambda m, s, t, p: dict(psi=p, mu=s, alpha=t)),
    "HurdlePoisson": (COUNTS, lambda m, s, t, p: dict(psi=p, mu=s)),
    "HyperGeometric": (COUNTS, lambda m, s, t, p: dict(N=20 + s, k=8, n=6)),
    "Multinomial": (COUNTS, lambda m, s, t, p: dict(n=7, p=pm.math.softmax(m * UNIT))),
    "NegativeBinomial": (COUNTS, lambda m, s, t, p: dict(mu=s, alpha=t)),
    "OrderedLogistic": (COUNTS % 3, lambda m, s, t, p: dict(eta=m * UNIT, cutpoints=[-p, p])),
    "OrderedMultinomial": (COUNTS, lambda m, s, t, p: dict(eta=m, cutpoints=[-p, p], n=7)),
    "OrderedProbit": (COUNTS % 3, lambda m, s, t, p: dict(eta=m * UNIT, cutpoints=[-p, p])),
    "Poisson": (COUNTS, lambda m, s, t, p: dict(mu=s)),
    "ZeroInflatedBinomial": (COUNTS, lambda m, s, t, p: dict(psi=p, n=5, p=s / (1 + s))),
    "ZeroInflatedNegativeBinomial": (COUNTS, lambda m, s, t, p: dict(psi=p, mu=s, alpha=t)),
    "ZeroInflatedPoisson": (COUNTS, lambda m, s, t, p: dict(psi=p, mu=s)),
}
TABLE = CONTINUOUS | DISCRETE
# PyMC has a cumulative distribution function for these.
BOUNDABLE = """Beta Cauchy ChiSquared ExGaussian Exponential Gamma Gumbel HalfCauchy HalfNormal
InverseGamma Kumaraswamy Laplace Logistic LogNormal Moyal Normal Pareto StudentT SkewStudentT
Triangular TruncatedNormal Uniform Wald Weibull Binomial DiscreteWeibull Geometric NegativeBinomial
Poisson""".split()


def parameters():
    m, s, t, p = pm.Flat("parameters", shape=4)
    return m, pt.exp(s), pt.exp(t), pt.sigmoid(p)


def add(name, label, own, **options):
    arguments = TABLE[name][1](*own)
    kind = getattr(pm, name.split()[0])
    return kind(f"{name} {label}", *arguments.pop("params", ()), **arguments, **options)


@pytest.mark.parametrize("name", TABLE)
def test_a_distribution(name):
    with pm.Model() as model:
        own, data = parameters(), TABLE[name][0]
        add(name, "data", own, observed=data)
        if name in CONTINUOUS and not name.startswith("Hurdle"):
            add(name, "free", own, shape=data.shape)
    assert_agrees(model)


@pytest.mark.parametrize("name", BOUNDABLE)
def test_censored_and_truncated(name):
    with pm.Model() as model:
        (data, arguments), own = TABLE[name], parameters()
        base = getattr(pm, name).dist(**arguments(*own))
        low, high = data[0], data[-1]
        pm.Censored("censored", base, low, high, observed=data)
        # Censoring has tested the same functions of the others.
        if name in ("Gamma", "Laplace", "NegativeBinomial", "Normal", "StudentT"):
            pm.Truncated("truncated", base, low, high, observed=data)
        if name == "Normal":
            pm.Truncated("free", base, low, shape=2)
    assert_agrees(model, scales=(0.3, 1.2), tolerance=1e-6)


def test_correlation_matrices():
    with pm.Model() as model:
        spread = pm.Exponential.dist(parameters()[1], shape=3)
        root, _, _ = pm.LKJCholeskyCov("root", n=3, eta=2, sd_dist=spread)
        pm.MvNormal("a", chol=root, observed=ROWS)
        pm.Potential("b", (pm.LKJCorr("correlations", n=3, eta=1.5, shape=(2, 3, 3)) * UNIT).sum())
    assert_agrees(model, scales=(0.3, 2))


def test_a_given_factor_is_not_factored_again():
    with pm.Model():
        root = pt.tri(2)[1, 1].set(pm.Flat("small"))
        pm.MvNormal("x", chol=root, observed=np.zeros((3, 2)))
        value, slope = symgrad.pymc.log_density()([1e-12])
    assert (value, *slope) == pytest.approx((-3 * np.log(2e-12 * np.pi), -3e12))


def test_a_distribution_of_a_loop():
    def series(rho, spread, size):
        def step(x, rng, rho, spread):
            rng, x = pm.Normal.dist(rho * x, spread, rng=rng, return_next_rng=True)
            return x, rng

        starts = [pt.zeros(()), pytensor.shared(np.random.default_rng(0))]
        return pytensor.scan(step, None, starts, [rho, spread], n_steps=3, return_updates=False)[0]

    with pm.Model() as model:
        pm.CustomDist("series", *parameters()[:2], dist=series, observed=REAL)
    assert_agrees(model)


def test_constants_are_worked_out_as_pytensor_would():
    with pm.Model():
        x, two = pm.Flat("x"), pt.constant(2)
        many = pt.add(*map(pt.constant, range(40)))
        pm.Potential("p", x * pt.reciprocal(two) + many + pt.log(two - 1).sum(-1))
        assert symgrad.pymc.log_density()([2.0]) == (781, [0.5])


def test_transforms():
    chain = transforms.Chain([transforms.log, transforms.ordered])
    with pm.Model() as model:
        for at, (transform, first) in enumerate(
            [
                (transforms.log, POSITIVE),
                (transforms.log_exp_m1, POSITIVE),
                (transforms.logodds, UNIT),
                (transforms.circular, REAL),
                (transforms.ordered, ROWS),
                (transforms.Ordered(positive=True, ascending=False), POSITIVE[::-1]),
                (transforms.simplex, SHARES),
                (transforms.sum_to_1, SHARES),
                (transforms.Interval(-2, None), REAL),
                (transforms.Interval(None, 3), REAL),
                (transforms.Interval(-2, 3), REAL),
                (transforms.ZeroSumTransform([-2, -1]), 0 * ROWS),
                (transforms.CholeskyCovPacked(2), POSITIVE),
                (chain, UNIT),
            ]
        ):
            pm.Cauchy(f"x{at}", 1, 2, shape=first.shape, transform=transform, initval=first.copy())
    assert_agrees(model, scales=(0.3, 1))


@pytest.mark.parametrize("mode", ["FAST_COMPILE", "FAST_RUN"])
def test_values_and_parameters_outside_their_domains(mode):
    with pm.Model(), symgrad.config.change_flags(mode=mode):
        a, b, c, d = pm.Flat("x", shape=4)
        pm.Normal("spread", 0, a, observed=REAL)
        pm.Uniform("support", -b, b, observed=REAL)
        pm.Binomial("probability", 5, c, observed=COUNTS)
        pm.MvNormal("definite", cov=np.eye(3) + d * RING, observed=REAL)
        f, inside = symgrad.pymc.log_density(), np.array([1, 3, 0.5, 0.1])
    assert np.isfinite(f(inside)[0])
    for step in np.diag([-2, -1, 0.5, 3]):
        assert f(inside + step)[0] == -np.inf
