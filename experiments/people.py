"""The fits of docs/people.md.

    python experiments/people.py trees|ax-cpt|set-size DATA.csv OUT EVERY

It fits the participants whose number is a multiple of EVERY.
"""

import sys

import numpy as np
import pandas as pd

import agents
import ctrl_lab
from ctrl_envs.tasks.trees import FEATURES


class TwoFeatures(agents.find("gated-delta")):
    """The plain delta rule: it is handed a tree's two features, in place of a bump on their grid."""

    fitted = {**agents.find("gated-delta").fitted, "leak": "0.0..0.6"}  # noqa: RUF012

    def __init__(self, env, seed=0, **settings):
        super().__init__(env, seed, **settings)
        self.weights = np.zeros((2, self.actions, 3))

    def _inputs(self, steps, starts, memory):
        features = np.column_stack([(FEATURES.T - 2) / 2, np.ones(25)])
        return np.concatenate([steps[..., :2], features[steps[..., 2:].argmax(axis=-1)]], axis=-1)


STUDIES = {
    "trees": {"env": "Trees-blocked-v0", "agent": ["gated-delta", TwoFeatures, "hebbian", "pfc"]},
    "ax-cpt": {"env": "AXCPT-interleaved-v0", "agent": ["gated-delta", "her"], "practice": 500},
    "set-size": {"env": "SetSize-blocked-v0", "agent": ["gated-delta"]},
}
FAULTS = {"dopamine.memory_decay": "0.0..0.9", "dopamine.memory_noise": "0.001..0.3"}

if __name__ == "__main__":
    study, file, out, every = sys.argv[1:]
    data, keys = pd.read_csv(file).query(f"participant % {every} == 0"), STUDIES[study]
    if study == "set-size":
        data = data.assign(held_out=data["block"] % 2 == 0)
        del FAULTS["dopamine.memory_noise"]  # on 200 channels it makes the agent ten times as slow
    keys["agent"] += ["q-learning", "rlwm", "dopamine"]
    fits = ctrl_lab.fit(data, set=FAULTS, initial_weights=2, out=out, **keys)
    print(fits.verdict, fits.models.round(3).to_string(), fits.effects.round(3).to_string(), sep="\n")
