"""On the penguins LDA needs the fewest rows, and generative models lose least to empty cells."""

import genlearn as gl
from genlearn.cli.demo import PENGUINS


def main(repeats=20, sizes=(12, 25, 50, 100, 240)):
    result = gl.compare(gl.read_table(PENGUINS), "species", sizes=sizes, repeats=repeats, rng=0)
    print(result)
    result.plot().savefig("learning_curves.png", dpi=80)
    return result.table


if __name__ == "__main__":
    main()
