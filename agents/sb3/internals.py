"""All use of Stable-Baselines3's private parts. This file is why pyproject.toml caps its version.

A model's own `learn` runs whole rollouts, and cannot stop after a given vector step and go on later.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from sb3_contrib.common.recurrent.policies import RecurrentActorCriticPolicy
from sb3_contrib.common.recurrent.type_aliases import RNNStates
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.off_policy_algorithm import OffPolicyAlgorithm
from stable_baselines3.common.type_aliases import TrainFreq, TrainFrequencyUnit
from stable_baselines3.common.utils import FloatSchedule, LinearSchedule
from stable_baselines3.common.vec_env import VecEnvWrapper
from torch import Tensor, nn
from torch.distributions import Distribution

COUNTERS = ("num_timesteps", "_n_updates", "_last_obs", "_last_episode_starts", "_n_calls")
CHANGEABLE = (
    *("learning_rate", "gae_lambda", "ent_coef", "vf_coef", "max_grad_norm", "normalize_advantage"),
    *("gamma", "n_epochs", "clip_range", "gradient_steps", "exploration_final_eps"),
)


@contextmanager
def unchecked_distributions() -> Iterator[None]:
    """PyTorch checks the logits of every rollout step. The agent checks its weights after `learn`."""
    usual = Distribution._validate_args
    Distribution.set_default_validate_args(False)
    try:
        yield
    finally:
        Distribution.set_default_validate_args(usual)


def last_observations(model: Any) -> np.ndarray | None:
    """None makes the model reset its environments before it goes on."""
    return model._last_obs


def forget_observations(model: Any) -> None:
    model._last_obs = None


def prepare(model: Any) -> None:
    """This resets the environments on the first call only."""
    model._setup_learn(1, callback=Resume(model), reset_num_timesteps=False)


def collect(model: Any, steps: int) -> bool:
    """Take at least one vector step and at most `steps`. Returns whether an update is due."""
    if isinstance(model, OffPolicyAlgorithm):
        one_step, every = TrainFreq(1, TrainFrequencyUnit.STEP), model.train_freq.frequency  # type: ignore[union-attr]
        arguments = model.env, Resume(model), one_step, model.replay_buffer, model.action_noise
        model.collect_rollouts(*arguments, model.learning_starts)  # type: ignore[arg-type]
        return (
            model.num_timesteps > model.learning_starts and model.num_timesteps // model.n_envs % every == 0
        )
    rollout = model.rollout_buffer
    model.collect_rollouts(model.env, Resume(model), rollout, min(steps, model.n_steps - rollout.pos))
    return rollout.full


def respond(model: Any) -> None:
    """Take a vector step that the model neither stores nor learns from."""
    cells = getattr(model, "_last_lstm_states", None)
    state = cells and tuple(part.numpy() for part in cells.pi)
    actions, state = model.predict(model._last_obs, state, model._last_episode_starts)
    model._last_obs, _, model._last_episode_starts, _ = model.env.step(actions)
    if cells:
        model._last_lstm_states = cells._replace(pi=tuple(map(torch.from_numpy, state)))


def change(model: Any, settings: dict[str, Any]) -> None:
    """Set those of `CHANGEABLE` that are given, and the copies and schedules that the model made of them."""
    vars(model).update({name: settings[name] for name in CHANGEABLE if name in settings})
    model._setup_lr_schedule()
    if "clip_range" in settings:
        model.clip_range = FloatSchedule(model.clip_range)
    if hasattr(model, "exploration_schedule"):
        ends = model.exploration_initial_eps, model.exploration_final_eps
        model.exploration_schedule = LinearSchedule(*ends, model.exploration_fraction)
    if not isinstance(model, OffPolicyAlgorithm):
        model.rollout_buffer.gamma, model.rollout_buffer.gae_lambda = model.gamma, model.gae_lambda


def update(model: Any) -> None:
    if not isinstance(model, OffPolicyAlgorithm):
        model.train()
        model.rollout_buffer.reset()
    elif steps := model.gradient_steps:
        model.train(steps if steps > 0 else model.train_freq.frequency * model.n_envs, model.batch_size)  # type: ignore[union-attr]


def set_progress(model: Any, share: float) -> None:
    """Move the model's schedules, which would otherwise stretch over a single call of `learn`."""
    model._current_progress_remaining = 1 - share
    if hasattr(model, "exploration_schedule"):
        model.exploration_rate = model.exploration_schedule(1 - share)


class Resume(BaseCallback):
    """`collect_rollouts` begins by emptying its buffer. This puts an unfinished rollout back."""

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.init_callback(model)
        self.buffer = getattr(model, "rollout_buffer", None)
        self.unfinished = self.buffer and dict(vars(self.buffer))

    def _on_rollout_start(self) -> None:
        if self.unfinished:
            vars(self.buffer).update(self.unfinished)

    def _on_step(self) -> bool:
        return True


def training_state(model: Any) -> dict[str, Any]:
    """The model's counters, the filled rows of its buffer, and a recurrent policy's memory."""
    name, buffer = _buffer(model)
    filled = buffer.buffer_size if buffer.full else buffer.pos
    rows = {
        key: part[:filled].copy()
        for key, part in vars(buffer).items()
        if filled and getattr(part, "ndim", 0) > 1
    }
    state = {
        "counters": {key.lstrip("_"): getattr(model, key) for key in COUNTERS if hasattr(model, key)},
        name: {"position": buffer.pos, "full": buffer.full, "rows": rows},
    }
    if hasattr(model, "_last_lstm_states"):
        state["memory"] = {
            key: torch.stack(pair).numpy() for key, pair in model._last_lstm_states._asdict().items()
        }
    return state


def load_training_state(model: Any, state: dict[str, Any]) -> None:
    vars(model).update({key: state["counters"][key.lstrip("_")] for key in COUNTERS if hasattr(model, key)})
    name, buffer = _buffer(model)
    buffer.reset()
    buffer.pos, buffer.full = state[name]["position"], state[name]["full"]
    for key, rows in state[name]["rows"].items():
        getattr(buffer, key)[: len(rows)] = rows
    if hasattr(model, "_last_lstm_states"):
        model._last_lstm_states = RNNStates(
            **{key: tuple(torch.tensor(p)) for key, p in state["memory"].items()}
        )


def _buffer(model: Any) -> tuple[str, Any]:
    off_policy = isinstance(model, OffPolicyAlgorithm)
    return ("replay", model.replay_buffer) if off_policy else ("rollout", model.rollout_buffer)


class LstmPolicy(RecurrentActorCriticPolicy):
    """sb3-contrib's policy, with the same results in less time."""

    @staticmethod
    def _process_sequence(
        features: Tensor, lstm_states: tuple[Tensor, Tensor], episode_starts: Tensor, lstm: nn.LSTM
    ) -> tuple[Tensor, Tensor]:
        """The parent loops in Python if an episode starts. In its batches, only first steps do."""
        starts = episode_starts.reshape(lstm_states[0].shape[1], -1).clone()
        going_on = 1 - starts[:, :1]
        starts[:, 0] = 0
        states = (lstm_states[0] * going_on, lstm_states[1] * going_on)
        return RecurrentActorCriticPolicy._process_sequence(features, states, starts, lstm)


class CopyableVecEnvWrapper(VecEnvWrapper):
    """The parent cannot be copied: it keeps its class's members, and `__getattr__` recurses while empty."""

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"class_attributes": dict.fromkeys(self.class_attributes)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
