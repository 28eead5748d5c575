"""Fit the blocked and interleaved groups under the cardinal rule together, and predict all other groups.

    python experiments/trees_predictions.py trees-cardinal.csv trees-diagonal.csv OUT

flesch2018.py makes the two files.
"""

import sys

import pandas as pd

import agents
import ctrl_lab

RANGES = {"gated-delta": {"leak": "0.0..0.6", "carryover": "0.0..0.95"}, "hebbian": {}}
COMMON = {"env": "Trees-blocked-v0", "simulations": 10}

if __name__ == "__main__":
    cardinal, diagonal, out = sys.argv[1:]
    known, fitted = pd.read_csv(cardinal).query("group in ('blocked', 'interleaved')"), {}
    for agent, ranges in RANGES.items():
        fits = ctrl_lab.fit(known, agent=agent, set=ranges, shared=True, out=f"{out}/{agent}", **COMMON).fits
        fitted[agent] = fits.loc[0, [*agents.find(agent).fitted, *ranges, "lapse"]].to_dict()
        print(agent, fitted[agent])
    for rule, data in ("cardinal", cardinal), ("diagonal", diagonal):
        for agent, values in fitted.items():
            fits = ctrl_lab.fit(data, agent=agent, set=values, out=f"{out}/{agent}-{rule}", **COMMON)
            print(rule, fits.behaviour.round(3).to_string(index=False), sep="\n")
