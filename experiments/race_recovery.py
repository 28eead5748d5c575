"""Can `fit` find the settings of `rlwm` and of the race that made simulated choices and times?

    python experiments/race_recovery.py OUT PEOPLE FIRST_SEED

Each simulated person has 720 trials of SetSize, about as many as in Collins and Frank (2012).
"""

import sys

import numpy as np
import pandas as pd

import ctrl_lab

ENV = "SetSize-interleaved-v0"
RACE = {
    **{"race_drift": (0.2, 3), "race_gain": (1.5, 6), "race_threshold": (0.8, 3)},
    **{"race_conflict": (0, 1.8), "race_delay": (0.05, 0.5), "race_stray": (0, 0.25)},
}
AGENT = {"learning_rate": (0.01, 0.1), "reliance": (0.4, 1), "decay": (0, 0.5), "error_weight": (0, 1)}
ENDS = "", "_low", "_high"


def simulated(seeds, ranges):
    """The people's trials, and their true settings."""
    trials, truth = [], {}
    for seed in seeds:
        rng = np.random.default_rng(seed)
        truth[str(seed)] = values = {name: rng.uniform(*ends) for name, ends in ranges.items()}
        table = ctrl_lab.export(ENV, 720, seed)
        trials.append(ctrl_lab.simulate(table, ENV, "rlwm", seed, **values).assign(participant=seed))
    return pd.concat(trials), pd.DataFrame(truth).T


def recovery(fits, truth):
    """For each setting, the correlation with the truth, and how often its interval holds the truth."""
    found = fits.query("agent == 'rlwm'").set_index("participant")
    found = found.drop(columns=found.columns.intersection([name + end for name in AGENT for end in ENDS]))
    found = found.rename(columns=lambda name: name.removeprefix("joint_"))
    covered = {
        name: own.between(found[f"{name}_low"], found[f"{name}_high"]).mean() for name, own in truth.items()
    }
    return pd.DataFrame({"correlation": found[truth.columns].corrwith(truth), "covered": covered})


if __name__ == "__main__":
    out, people, first = sys.argv[1:]
    trials, truth = simulated(range(int(first), int(first) + int(people)), RACE | AGENT)
    print(recovery(ctrl_lab.fit(trials, env=ENV, agent="rlwm", out=out).fits, truth).round(2))
