"""One model of the Palmer penguins gives a density, decisions with referrals, and new rows."""

import numpy as np
import polars as pl
from matplotlib.figure import Figure

import genlearn as gl
from genlearn.cli.demo import PENGUINS

SPECIES = ["Adelie", "Chinstrap", "Gentoo"]
COLOURS = ["#0072B2", "#D55E00", "#009E73"]
# A wrong name costs ten times as much as asking an expert.
LOSS = {true: {name: 10 * (name != true) for name in SPECIES} | {"refer": 1} for true in SPECIES}


def main():
    x, y = "flipper_length_mm", "bill_length_mm"
    penguins = gl.read_table(PENGUINS).select(x, y, "species")
    model = gl.GaussianDiscriminant(shared=False, loss=LOSS).fit(penguins, "species")
    flippers, bills = np.meshgrid(np.linspace(168, 236, 400), np.linspace(30, 62, 400))
    grid = pl.DataFrame({x: flippers.ravel(), y: bills.ravel()})
    densities = model.predict_proba(grid) * np.exp(model.score_samples(grid))[:, None]
    actions = model.decide(grid).reshape(flippers.shape)
    new, new_species = model.sample(len(penguins), rng=0)

    figure = Figure(figsize=(10, 3.4), layout="constrained")
    fit, decide, sample = figure.subplots(1, 3, sharex=True, sharey=True)
    for name, density, colour, marker in zip(SPECIES, densities.T, COLOURS, "os^", strict=True):
        real, drawn = penguins.filter(species=name), new.filter(new_species == name)
        dots = {"color": colour, "marker": marker, "s": 9, "linewidths": 0}
        fit.scatter(real[x], real[y], label=name, **dots)
        # These contours hold 95% and 50% of a normal class.
        heights = density.max() * np.array([0.05, 0.5])
        fit.contour(
            flippers, bills, density.reshape(bills.shape), heights, colors=colour, linewidths=1
        )
        decide.contourf(flippers, bills, actions == name, [0.5, 1], colors=colour, alpha=0.3)
        decide.text(real[x].mean(), real[y].mean(), name, ha="center", va="center")
        sample.scatter(drawn[x], drawn[y], **dots)
    decide.text(201.5, 44, "refer", ha="center", va="center", style="italic")
    fit.legend(loc="lower right", frameon=False, markerscale=1.8, handletextpad=0)
    fit.set_ylabel("bill length (mm)")
    titles = "Fit p(x, y)", "Decide, or refer when in doubt", "Sample new penguins"
    for axes, title in zip(figure.axes, titles, strict=True):
        axes.set(title=title, xlabel="flipper length (mm)", xlim=(168, 236), ylim=(30, 62))
        axes.spines[["top", "right"]].set_visible(False)

    figure.savefig("penguins.png", dpi=100)

    decisions = model.decide(penguins)
    print(f"{np.mean(decisions == 'refer'):.0%} of the birds are referred.")
    return decisions, penguins["species"].to_numpy()


if __name__ == "__main__":
    main()
