"""Stable-Baselines3's algorithms as agents, and a fast `VecEnv` for any Stable-Baselines3 model."""

from agents.sb3.adapter import Sb3Agent
from agents.vec_env import make_vec_env

__all__ = ["Sb3Agent", "make_vec_env"]
