"""Agents by name."""

import pkgutil
from typing import Any, NamedTuple

import gymnasium as gym

from ctrl_envs.checks import one_of
from ctrl_envs.classes import imported


class Entry(NamedTuple):
    family: str
    location: str
    summary: str


AGENTS = {
    "mlp": Entry("supervised", "supervised.feedforward:Mlp", "One hidden layer, no memory"),
    "pfc": Entry("supervised", "supervised.feedforward:Pfc", "The same, with hidden units gated by the cue"),
    "lstm": Entry("supervised", "supervised.lstm:Lstm", "A recurrent network"),
    "pfc-learned": Entry("supervised", "supervised.pfc_learned:PfcLearned", "Learns its cues and its gates"),
    "ppo": Entry("rl", "sb3.tuned:Ppo", "Stable-Baselines3's PPO"),
    "ppo-pfc": Entry("rl", "sb3.tuned:PpoPfc", "PPO on the gated network of pfc"),
    "a2c": Entry("rl", "sb3.tuned:A2c", "Stable-Baselines3's A2C"),
    "dqn": Entry("rl", "sb3.tuned:Dqn", "Stable-Baselines3's DQN"),
    "recurrent-ppo": Entry("rl", "sb3.tuned:RecurrentPpo", "sb3-contrib's PPO with an LSTM"),
    "dopamine": Entry("dopamine", "dopamine:Dopamine", "Gated memory slots, one update a step"),
    "basal-ganglia": Entry("dopamine", "basal_ganglia:BasalGanglia", "Rate-coded loops, stepped at 1 ms"),
    "random": Entry("reference", "reference:Random", "Presses any button"),
    "majority": Entry("reference", "reference:Majority", "Presses the button most often correct so far"),
    "memoryless": Entry("reference", "reference:Memoryless", "The best answer to each single observation"),
    "ewc": Entry("supervised", "supervised.continual:Ewc", "mlp with elastic weight consolidation"),
    "replay": Entry("supervised", "supervised.continual:Replay", "mlp that rehearses stored trials"),
    "xdg": Entry("supervised", "supervised.continual:Xdg", "mlp with random gates for each cue"),
    "gated-delta": Entry(
        "supervised", "supervised.gated_delta:GatedDelta", "A gated delta rule, for fitting people"
    ),
    "hebbian": Entry("supervised", "supervised.hebbian:Hebbian", "Gates that are learned by Oja's rule"),
    "her": Entry("dopamine", "her:Her", "Three levels that predict each other's errors"),
    "q-learning": Entry("dopamine", "rlwm:QLearning", "A value for each observation and action"),
    "rlwm": Entry("dopamine", "rlwm:Rlwm", "The same, with a working memory of limited capacity"),
}


def find(name: str) -> Any:
    """The class of a built-in agent, or of a user's own given as `module:Class`."""
    if ":" in name:
        return as_agent(imported(name, object))
    return pkgutil.resolve_name("agents." + AGENTS[one_of(name, AGENTS, "agent")].location)


def as_agent(kind: type) -> type:
    """The class itself, or for a Stable-Baselines3 algorithm the agent that drives it."""
    if any(base.__module__ == "stable_baselines3.common.base_class" for base in kind.__mro__):
        return pkgutil.resolve_name("agents.sb3.stock:agent_for")(kind)
    return kind


def name_of(kind: type) -> str:
    """The inverse of `find`."""
    for name, entry in AGENTS.items():
        module, _, attribute = entry.location.partition(":")
        if kind.__name__ == attribute and kind.__module__.startswith(f"agents.{module}"):
            return name
    return f"{kind.__module__}:{kind.__qualname__}"


def make(name: str, env: gym.Env, seed: int = 0, **settings: Any) -> Any:
    """A new agent for `env`. The seed fixes its weights, its choices and the trials that it learns from."""
    return find(name)(env, seed=seed, **settings)
