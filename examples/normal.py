"""The mean of N(0, 1) lies on the Cramér-Rao bound, and the variance falls short by 1 / m."""

import genlearn as gl


def main(repeats=10_000):
    truth = gl.Normal(mean=0, variance=1)
    result = gl.study(truth, sizes=[10, 100, 500], repeats=repeats, epsilon=0.1, rng=0)
    print(result)
    result.plot().savefig("normal.png", dpi=80)
    return result.table


if __name__ == "__main__":
    main()
