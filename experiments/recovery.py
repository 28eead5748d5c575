"""Can `fit` find the settings and the agent that made simulated choices?

    python experiments/recovery.py OUT PEOPLE FIRST_SEED AGENT...

Each simulated person has 400 trees with feedback, blocked or interleaved, and 200 shuffled ones without.
Settings are drawn evenly from the ranges that `fit` searches, and the lapse rate from 0 to 0.4.
"""

import sys

import numpy as np
import pandas as pd

import agents
import ctrl_lab
from ctrl_envs.tasks.trees import FEATURES, GARDENS, VALUES
from ctrl_lab.fitting.candidates import models

ENV = "Trees-blocked-v0"


def design(rng, blocked):
    gardens = np.append(
        np.repeat([0, 1], 200) if blocked else rng.integers(2, size=400), rng.integers(2, size=200)
    )
    trees = rng.integers(25, size=600)
    targets = pd.Series(np.sign(VALUES["cardinal"][gardens, trees])).map({-1: "reject", 1: "accept"})
    table = {"trial": range(1, 601), "feedback": np.arange(600) < 400, "context": np.array(GARDENS)[gardens]}
    table |= {"leafiness": FEATURES[0, trees] + 1, "branchiness": FEATURES[1, trees] + 1, "target": targets}
    return pd.DataFrame(table).assign(response="accept", group="blocked" if blocked else "interleaved")


def simulated(name, seeds, **ranges):
    """The people's trials, and their true settings."""
    [model], trials, truth = models(ENV, [name], ranges), [], {}
    for seed in seeds:
        rng = np.random.default_rng([seed, list(agents.AGENTS).index(name)])
        values = {key: one.at(rng.random()) for key, one in model.space.items()}
        values["lapse"] *= 0.8
        truth[person := f"{name} {seed}"] = values
        trials.append(
            ctrl_lab.simulate(design(rng, seed % 2), ENV, name, seed, **values).assign(participant=person)
        )
    return pd.concat(trials), pd.DataFrame(truth).T.loc[:, lambda table: table.nunique() > 1]


def correlations(fits, truth):
    """Pearson's, on a logarithmic scale for the settings that are searched on one."""
    found, logarithmic = fits.set_index("participant").loc[truth.index, truth.columns], truth.min() > 0
    logarithmic[truth.columns.intersection(["lapse", "maintenance", "leak", "carryover", "sluggishness"])] = (
        False
    )
    scaled = [
        table.astype(float).apply(lambda c: np.log(c) if logarithmic[c.name] else c)
        for table in (found, truth)
    ]
    return scaled[0].corrwith(scaled[1]).round(2).to_dict()


if __name__ == "__main__":
    out, people, first, *names = sys.argv[1:]
    made = {name: simulated(name, range(int(first), int(first) + int(people))) for name in names}
    fits = ctrl_lab.fit(pd.concat(trials for trials, _ in made.values()), env=ENV, agent=names, out=out).fits
    for name, (_, truth) in made.items():
        print(name, correlations(fits[fits["agent"] == name], truth))
    winners = (
        fits.query("agent in @names")
        .pivot(index="participant", columns="agent", values="held_out_loss")
        .idxmin(axis=1)
    )
    print(
        pd.crosstab(winners.index.str.split().str[0].rename("made by"), winners.to_numpy(), normalize="index")
    )
