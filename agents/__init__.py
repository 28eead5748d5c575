"""Learners for the suite's tasks. Each is imported on first use, so listing them is quick."""

from agents.registry import AGENTS, find, make
lazy from agents.archive import restore
lazy from agents.base import Agent
lazy from agents.compiling import compiled
lazy from agents.loading import load
lazy from agents.settings import Settings
lazy from agents.supervised.base import Supervised
lazy from agents.supervised.stack import learn_together
lazy from agents.supervised.torch_agent import TorchAgent
lazy from agents.vector_env import make_vector_env

__all__ = [
    "AGENTS",
    "Agent",
    "Settings",
    "Supervised",
    "TorchAgent",
    "compiled",
    "find",
    "learn_together",
    "load",
    "make",
    "make_vector_env",
    "restore",
]
