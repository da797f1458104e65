"""Fitting distributions: speed beside SciPy, and how often 95% intervals hold the truth."""

import numpy as np
from scipy import stats

import genlearn as gl
from benchmarks.harness import duration, print_machine, print_table, race
from genlearn.distributions.likelihood.maximum import maximize
from genlearn.distributions.likelihood.sample import Sample

VALUES, ROWS, REPEATS = 1_000_000, 200, 10_000
RACES = (
    (gl.Weibull(shape=1.7, scale=30), stats.weibull_min, {"floc": 0}),
    (gl.StudentT(df=4, location=1, scale=2), stats.t, {}),
)
REGULAR = (
    gl.Bernoulli(p=0.3),
    gl.Binomial(trials=12, p=0.3),
    gl.Poisson(rate=3.5),
    gl.Geometric(p=0.2),
    gl.NegativeBinomial(mean=6, size=2),
    gl.ZeroInflatedPoisson(zero=0.3, rate=4),
    gl.Normal(mean=1, variance=2),
    gl.Laplace(location=1, scale=2),
    gl.StudentT(df=4, location=1, scale=2),
    gl.Exponential(rate=2),
    gl.Gamma(shape=2.5, rate=3),
    gl.Weibull(shape=1.7, scale=30),
    gl.LogNormal(log_mean=1, log_variance=0.5),
    gl.LogLogistic(shape=3, scale=2),
    gl.Gumbel(location=1, scale=2),
    gl.GeneralizedPareto(shape=0.2, scale=2),
    gl.Beta(a=2, b=5),
)


def speed(member, peer, options):
    x, found = member.sample(VALUES, rng=0), []
    ours, theirs = race(
        lambda: gl.fit(x, type(member)), lambda: found.append(peer.fit(x, **options)), repeats=3
    )
    fitted = gl.fit(x, type(member)).distribution.to_scipy()
    gain = fitted.logpdf(x).sum() - peer.logpdf(x, *found[0]).sum()
    return member.name, duration(ours), duration(theirs), f"{theirs / ours:.1f}x", f"{gain:+.2g}"


def coverage(member):
    """A profile interval holds the truth just when the likelihood-ratio test accepts it.

    A replicate without an estimate counts as a miss.
    """
    family, sample = type(member), Sample(member.sample((ROWS, REPEATS), rng=0))
    sample = sample.tallied() if member.support.whole else sample
    known = {name: member.params[name] for name in family.known()}
    top, z = maximize(sample, family, known), stats.norm.ppf(0.975)
    errors = top.stderr(), top.stderr(sandwich=True)
    for name, estimates in top.params.items():
        truth = member.params[name]
        given = maximize(sample, family, known | {name: truth})
        profile = top.converged & (2 * (top.log_likelihood - given.log_likelihood) <= z**2)
        hits = profile, *(abs(estimates - truth) <= z * own[name] for own in errors)
        yield member.name, name, *(f"{np.mean(hit):.1%}" for hit in hits), (~top.converged).sum()


def main():
    print_machine("scipy")
    header = [f"{VALUES:,} values", "genlearn", "SciPy", "ratio", "gain in log likelihood"]
    print_table(header, (speed(*entry) for entry in RACES))
    header = [
        f"{REPEATS:,} samples of {ROWS}",
        "parameter",
        "profile",
        "Wald",
        "sandwich",
        "failed",
    ]
    print_table(header, (row for member in REGULAR for row in coverage(member)))


if __name__ == "__main__":
    main()
