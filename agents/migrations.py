"""Reading the files of earlier formats."""

import json
import re
from typing import Any

import numpy as np

from ctrl_envs import Steps, TaskEnv
from ctrl_envs.task import task_options

ADDED_OPTIONS = {"axes": 2, "rule": "cardinal"}  # tasks had these values before they had the options

# What `dopamine` did before it had these settings. Today's defaults must not stand in for them.
DOPAMINE_BEFORE = {
    **{"value_decay": 0.0, "most_doubt": 0.0, "tolerance": 50.0, "forgiveness": 0.0025},
    **{"burst_gain": 1.0, "dip_gain": 1.0, "memory_noise": 0.0, "memory_decay": 0.0},
    # Format 1 had two slots, a cell for every term, and no limit on the terms that count.
    **{"slots": 2, "patience": 15.0, "bias_step": -0.6, "without_spare_slow": 0.3, "without_spare_fast": 0.7},
    **{"cells": 2**26, "span": 1024, "terms": 2**20, "faintest": 1e-5, "weakest": 1e-9, "slightest": 1e-3},
    **{"without_slow": 0.05, "without_fast": 0.3, "together": 1.0, "alone": 0.1, "crowding": 0.0},
    "novelty_weight": 5.0,
}
DOPAMINE_REMOVED = ("first_trust", "revaluation", "doubt", "least_trust")  # they acted on learning alone


def saved_settings(saved: dict[str, Any]) -> dict[str, Any]:
    """The settings under which an agent responds as it did."""
    if not _is_old_dopamine(saved):
        return saved["settings"]
    return DOPAMINE_BEFORE | {
        name: v for name, v in saved["settings"].items() if name not in DOPAMINE_REMOVED
    }


def _is_old_dopamine(saved: dict[str, Any]) -> bool:
    return saved["format_version"] <= 3 and "novelty_steps" in saved["settings"] and "slots" in saved["state"]


def migrate_place(place: dict[str, Any], env: Any, version: int) -> None:
    """Rewrite a saved place in a curriculum, so that it can be compared with `env`, if there is one."""
    if version > 2:
        return
    place.setdefault("test_order", "training")
    if place["bookmark"]:
        place["bookmark"].pop("of", None)  # the same paradigm now has another fingerprint
    if env and "protocol" in place and isinstance(core := env.unwrapped, TaskEnv):
        # Format 1 put a digest after each value that JSON lacks.
        place["protocol"] = json.loads(re.sub(r' #[0-9a-f]{12}"', '"', json.dumps(place["protocol"])))
        for name in ADDED_OPTIONS.keys() & task_options(core.task).keys():
            place["protocol"]["task"]["options"].setdefault(name, ADDED_OPTIONS[name])


def migrate_state(saved: dict[str, Any], agent: Any) -> None:
    """Rewrite a saved tree for `agent`, which is new and has the saved settings."""
    if saved["format_version"] == 1:
        _from_format_1(saved, agent)
    if saved["format_version"] <= 2:
        _adam(saved["state"])
    if _is_old_dopamine(saved):
        saved["state"]["recent_errors"] = np.zeros(1)


def _adam(state: dict[str, Any]) -> None:
    """Up to format 2 a `TorchAgent` had two tables of Adam's means, and one count of updates."""
    if {"mean_gradients", "mean_squares", "updates", "pending"} <= state.keys():
        means, squares, step = (state.pop(name) for name in ("mean_gradients", "mean_squares", "updates"))
        state["optimizer"] = {
            name: {"step": np.array(step, np.float32), "exp_avg": means[name], "exp_avg_sq": squares[name]}
            for name in means
        }


def _from_format_1(saved: dict[str, Any], agent: Any) -> None:
    """It dropped the channels that were in no slot and no cue. They get weights of zero."""
    place, state, fresh = saved["place"], saved["state"], agent.state_dict()
    saved["budget"], place["memory"] = agent.budget, agent.blank_memory(1)
    if "pending" in fresh and "network" in state:  # mlp and pfc
        _feedforward(state, fresh)
        place["memory"] = [part.copy() for part in state["encoder"]]
    elif "pending" in fresh and "window" in state:  # lstm
        seen, starts, targets = state.pop("window")
        memory = [part[:, None] for part in state.pop("memory")]
        state |= {"pending": {"inputs": seen, "starts": starts, "targets": targets}, "hidden": memory}
        state |= {name: fresh[name] for name in ("encoder", "randomness")}
        _adam(state)
        agent.load_state_dict(state)
        nothing = Steps(seen[:0], targets[:0], targets[:0], targets[:0], starts[:0])
        agent.update(nothing)  # works out the memory after the window
        place["memory"] = agent.cursor.memory
    elif "action_rng" in state and "counters" in state:  # Stable-Baselines3
        _stable_baselines(state, fresh)
    elif "memory_weights" in state:
        _dopamine(state, fresh)


def _dopamine(state: dict[str, Any], fresh: dict[str, Any]) -> None:
    """Its axes were action, stimulus, fast slot and slow slot. The last cell of a slot stood for none."""
    memory = np.roll(state.pop("memory_weights"), 1, axis=(2, 3)).transpose(2, 3, 1, 0)
    parts = state.pop("pair_weights").transpose(1, 2, 0), memory
    state["weights"] = np.concatenate([part.reshape(-1, part.shape[-1]) for part in parts])
    state |= {"slots": state["slots"][:, :-1], "traced": fresh["traced"], "frustration": fresh["frustration"]}


def _feedforward(state: dict[str, Any], fresh: dict[str, Any]) -> None:
    old = state.pop("network")
    for table in ("weights", "mean_gradients", "mean_squares"):
        state[table] = _with_zeros(
            {name: array[None] for name, array in old[table].items()}, fresh["weights"]
        )
    batch = old["unfinished_batch"]
    inputs = _widened(np.hstack([batch["cues"], batch["slots"]]), fresh["pending"]["inputs"])
    starts, targets = np.zeros(len(inputs), bool), batch["targets"].argmax(axis=1)
    state["pending"] = {"inputs": inputs, "starts": starts, "targets": targets}
    state["encoder"] = list(map(_widened, state.pop("memory"), fresh["encoder"], strict=True))
    state |= {"updates": old["updates"], "hidden": [], "randomness": fresh["randomness"]}


def _stable_baselines(state: dict[str, Any], fresh: dict[str, Any]) -> None:
    state["weights"] = _with_zeros(state["weights"], fresh["weights"])
    if isinstance(state.get("memory"), list):  # ppo-pfc, whose inputs have grown by those channels
        extra = next((w.shape[1] for name, w in fresh["weights"].items() if "other_weight" in name), 0)
        state["memory"] = list(map(_widened, state["memory"], fresh["memory"], strict=True))
        for table, name in (state["rollout"]["rows"], "observations"), (state["counters"], "last_obs"):
            if table.get(name) is not None:
                table[name] = np.pad(table[name], [(0, 0)] * (table[name].ndim - 1) + [(0, extra)])


def _with_zeros(old: dict[str, np.ndarray], fresh: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    return {name: np.zeros_like(array) for name, array in fresh.items() if "other_weight" in name} | old


def _widened(old: np.ndarray, like: np.ndarray) -> np.ndarray:
    return np.pad(old, [(0, 0), (0, like.shape[1] - old.shape[1])])
