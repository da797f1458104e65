"""Maximum likelihood is consistent and its efficiency tends to 1, if the family is regular."""

from matplotlib.figure import Figure

import genlearn as gl

TRUTHS = [
    gl.Bernoulli(p=0.3),
    gl.Binomial(trials=10, p=0.3),
    gl.Poisson(rate=2),
    gl.Exponential(rate=1),
    gl.Gamma(shape=1, rate=1),
    gl.Normal(mean=0, variance=1),
]


def main(repeats=10_000):
    sizes, tables = [10, 30, 100, 300, 1000, 3000], {}
    figure = Figure(figsize=(9.5, 3.4), layout="constrained")
    left, right = figure.subplots(1, 2, sharex=True)
    for truth in TRUTHS:
        tables[truth.name] = gl.study(truth, sizes=sizes, repeats=repeats, rng=0).table
        for rows in tables[truth.name].partition_by("parameter"):
            name = f"{truth.name} {rows['parameter'][0]}"
            print(f"{name:18} efficiency", *(f"{value:.2f}" for value in rows["efficiency"]))
            left.plot(sizes, rows["miss_rate"], ".-", label=name)
            right.errorbar(sizes, rows["efficiency"], 2 * rows["efficiency_stderr"], fmt=".-")
    left.set(xscale="log", xlabel="sample size", title="Share farther than 0.1 from the truth")
    right.set(xlabel="sample size", title="Cramér-Rao bound / variance")
    figure.legend(loc="outside right", frameon=False)
    figure.savefig("efficiency.png", dpi=80)

    print(gl.study(gl.Uniform(low=0, high=1), sizes=[10, 100], repeats=repeats, rng=0))
    return tables


if __name__ == "__main__":
    main()
