"""An exponential fitted to gamma values finds 1 / mean, and only the sandwich knows how well."""

import genlearn as gl


def main(repeats=10_000):
    truth = gl.Gamma(shape=0.5, rate=1)
    sizes = [10, 30, 100, 300, 1000]
    result = gl.study(truth, family="exponential", sizes=sizes, repeats=repeats, rng=0)
    print(result)
    result.plot(panel="coverage").savefig("wrong_family.png", dpi=80)
    return result.table


if __name__ == "__main__":
    main()
