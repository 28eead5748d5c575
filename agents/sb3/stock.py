"""An algorithm with its own defaults as an agent, for `--agent stable_baselines3:DQN`."""

from functools import cache
from typing import Any

from pydantic import Field, create_model
from stable_baselines3.common.off_policy_algorithm import OffPolicyAlgorithm
from stable_baselines3.common.vec_env import VecEnv

from agents.base import Settings
from agents.sb3.adapter import Sb3Agent
from agents.sb3.internals import CHANGEABLE
from ctrl_envs.checks import signature

NOT_SETTINGS = ("seed", "device", "verbose", "stats_window_size")


class Stock(Sb3Agent):
    algorithm: Any
    changeable = CHANGEABLE

    def build(self, envs: VecEnv) -> Any:
        policy = next(name for name in self.algorithm.policy_aliases if name.startswith("Mlp"))
        return self.algorithm(policy, envs, device="cpu", **self.settings.model_dump(exclude={"n_envs"}))


@cache
def agent_for(algorithm: type) -> type:
    """Its settings are `n_envs`, `policy_kwargs` and the algorithm's arguments that are numbers or flags."""
    fields: dict[str, Any] = {"n_envs": (int, Field(1, ge=1)), "policy_kwargs": (dict[str, Any] | None, None)}
    for base in reversed(algorithm.__mro__[:-1]):  # a subclass may pass its arguments on
        parameters = signature(base).parameters
        if not any(one.kind is one.VAR_KEYWORD for one in parameters.values()):
            fields = {name: fields[name] for name in ("n_envs", "policy_kwargs")}
        for name, one in parameters.items():
            if isinstance(one.default, int | float) and name not in NOT_SETTINGS and name[0] != "_":
                fields[name] = (float if one.annotation is float else type(one.default), one.default)
    settings = create_model("Settings", __base__=Settings, **fields)
    off_policy = issubclass(algorithm, OffPolicyAlgorithm)
    updates = {"train_freq": "2..64"} if off_policy else {"n_steps": "16..2048"}
    search = {"learning_rate": "0.0001..0.03", "gamma": [0, 0.9, 0.99], **updates}
    names = {"search": search, "__module__": algorithm.__module__, "__qualname__": algorithm.__qualname__}
    return type(algorithm.__name__, (Stock,), {"algorithm": algorithm, "Settings": settings, **names})
