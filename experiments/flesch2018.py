"""Turn a data file of Flesch et al. (2018) into the table that `ctrl-train fit` reads.

    python experiments/flesch2018.py allData_exp1a.mat trees-cardinal.csv
    python experiments/flesch2018.py allData_exp1b.mat trees-diagonal.csv

The files are in Data/Exp1a/allData and Data/Exp1b/allData of the TimoFlesch/Flesch_etal_2018 repository,
under CC BY-NC-SA. They also hold personal fields, none of which is read into the table.
"""

import sys
from itertools import product

import numpy as np
import pandas as pd
from scipy.io import loadmat

from ctrl_envs.tasks.trees import GARDENS, LEVELS, VALUES

GROUPS = {1: "blocked", 19: "runs of 20", 199: "runs of 2"}  # by the changes of garden during training


def as_our_rule(garden, leaves, branches, category):
    """People had mirrored and exchanged forms of the rule. This gives the features under ours."""
    for first, second in (leaves, branches), (branches, leaves):
        for x, y, values in product((first, 6 - first), (second, 6 - second), VALUES.values()):
            if np.array_equal(np.sign(values[garden, (x - 1) * LEVELS + y - 1]), category):
                return x, y
    raise ValueError("a participant's categories follow neither the cardinal nor the diagonal rule.")


def trials_of(data, person):
    fields = "expt_contextIDX", "expt_leafIDX", "expt_branchIDX", "expt_catIDX", "expt_sessIDX"
    garden, leaves, branches, category, session = (data[name][:, person].astype(int) for name in fields)
    leaves, branches = as_our_rule(garden - 1, leaves, branches, category)
    changes = np.diff(garden[session == 1]) != 0
    regular = len(set(np.diff(np.flatnonzero(changes)))) <= 1
    return pd.DataFrame(
        {
            "participant": person + 1,
            "group": GROUPS[changes.sum()] if regular else "interleaved",
            "trial": np.arange(1, len(garden) + 1),
            "feedback": (session == 1).astype(int),
            "context": np.array(GARDENS)[garden - 1],
            "leafiness": leaves,
            "branchiness": branches,
            "target": pd.Series(category).map({-1: "reject", 1: "accept"}),
            "response": pd.Series(data["resp_category"][:, person]).map({0: "reject", 1: "accept"}),
        }
    )


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    data = loadmat(sys.argv[1], simplify_cells=True)["allData"]
    people = range(data["expt_index"].shape[1])
    pd.concat(trials_of(data, person) for person in people).to_csv(sys.argv[2], index=False, mode="x")
