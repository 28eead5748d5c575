"""What all agents share: Stable-Baselines3's `learn`, `predict` and `save`."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from contextlib import ExitStack
from os import PathLike
from typing import Any, ClassVar, Self

import gymnasium as gym
import numpy as np
from gymnasium.spaces import Box, Discrete

from agents.archive import write_archive
from agents.cursor import Cursor, CursorInCopies
from agents.layers import Layers, softmax
from agents.registry import name_of
from agents.settings import Settings
from ctrl_envs import Steps
from ctrl_envs.checks import MAX_SEED, MAX_TRIALS, signature, whole_number
lazy from agents.vector_env import SharedClockVectorEnv

__all__ = ["Agent", "Layers", "Memory", "Settings", "learn_together"]

Memory = tuple[np.ndarray, ...]
"""What an agent carries from step to step in `predict`. Each array has one row for each environment."""


class Agent:
    """A learner. A subclass that learns from reward fills `choose`, `reinforce` and `policy`."""

    Settings: ClassVar[Any] = Settings
    feedback: ClassVar[str] = "reward"
    """What it learns from. Reports show this beside its name, with `given`."""
    given: ClassVar[Sequence[str]] = ()
    """What else it is handed, and does not have to learn."""
    search: ClassVar[Mapping[str, Any]] = {}
    """The settings that `tune` searches, each with a range such as "0.001..0.1" or a list of choices."""
    fitted: ClassVar[Mapping[str, Any]] = {}
    """The same for `fit`. A setting with a single value is held at it."""

    def __init__(self, env: gym.Env, seed: int = 0, **settings: Any) -> None:
        self.settings = self.Settings.checked(settings)
        self.seed = whole_number(seed, "seed", 0, MAX_SEED)
        if not isinstance(env, gym.Env):
            raise ValueError(f"an agent needs one environment from gym.make, not {env!r}.")
        seen, pressed = env.observation_space, env.action_space
        if not (isinstance(seen, Box) and len(seen.shape) == 1):
            raise ValueError(f"an agent needs flat Box observations, not {seen}. Use FlattenObservation.")
        if not isinstance(pressed, Discrete) or pressed.start:
            raise ValueError(f"an agent needs Discrete actions that start at 0, not {pressed}.")
        self.env, self.observation_space, self.action_space = env, seen, pressed
        self.channels, self.actions = seen.shape[0], int(pressed.n)
        self.cursor = Cursor(env, self.seed)
        self.trials = 0
        self.budget = 16_384
        """The trials that a schedule stretches over. The runner sets it to the run's budget."""
        # predict has its own generator, so that a test leaves training untouched.
        self.rng, self.predict_rng = np.random.default_rng(self.seed).spawn(2)

    # Learning

    def learn(self, trials: int | None = None, *, total_timesteps: int | None = None) -> Self:
        """Train on this many more trials. The first call starts the curriculum, and later ones go on.

        `total_timesteps` is Stable-Baselines3's name for the same argument, and counts trials too.
        """
        if (trials is None) == (total_timesteps is None):
            raise ValueError("learn needs one number of trials.")
        trials = whole_number(total_timesteps if trials is None else trials, "trials", 0, MAX_TRIALS)
        with self.cursor.resumed():
            self.train(trials)
        self.check_finite()
        return self

    def train(self, trials: int) -> None:
        """The loop of a learner that gets reward, and may know whether a step was scored."""
        cursor, step, choose, reinforce = self.cursor, self.env.step, self.choose, self.reinforce
        observation, ended, goal = cursor.observation, cursor.episode_start, self.trials + trials
        core: Any = cursor.in_suite and self.env.unwrapped  # elsewhere, every step is a trial
        offset = core and self.trials - core.stepped_trials  # the task counts, as a wrapper may repeat steps
        while self.trials < goal:
            if ended:
                self.start_episode()
            observation, reward, terminated, truncated, info = step(choose(observation))
            scored = not core or info.get("target", 0) >= 0
            reinforce(float(reward), scored)
            self.trials = offset + core.stepped_trials if core else self.trials + 1
            if ended := terminated or truncated:
                observation, _ = self.env.reset()
        cursor.observation, cursor.episode_start = observation, bool(ended)

    def start_episode(self) -> None:
        """Called before the first step of each training episode."""

    def choose(self, observation: np.ndarray) -> int:
        """The action on a training step."""
        raise NotImplementedError

    def reinforce(self, reward: float, scored: bool) -> None:
        """Learn from the outcome of the step just chosen."""
        raise NotImplementedError

    def make_vector_env(self, num_envs: int) -> gym.vector.VectorEnv:
        """Copies of the environment on one clock, for a `train` of your own. Call this in `__init__`."""
        self.cursor = CursorInCopies(self.env, self.seed, num_envs)
        return SharedClockVectorEnv(self.cursor.envs)

    def stack_key(self) -> Hashable:
        """Agents with equal keys, other than None, can train together through `train_stack`."""
        return None

    def train_stack(self, agents: Sequence[Self], trials: int, device: str) -> None:
        raise NotImplementedError

    def lead(self, steps: Steps, nudges: np.ndarray) -> np.ndarray:
        """Learn from given steps, and return the logits that each step had before its feedback.

        The choice on a step is the highest of its logits plus its row of `nudges`. So an infinite nudge
        holds the agent to a person's choice, noise simulates one, and NaN is a missed response.
        """
        raise ValueError(f"{name_of(type(self))} cannot be led through given trials: it has no lead method.")

    def lead_stack(self, agents: Sequence[Self], steps: Steps, nudges: Sequence[np.ndarray]) -> np.ndarray:
        """`lead` for agents with one `stack_key`, each with its own nudges."""
        return np.array([agent.lead(steps, own) for agent, own in zip(agents, nudges, strict=True)])

    # Acting: `predict` calls `policy`, which by default calls `act`.

    def predict(
        self,
        observation: Any,
        state: Memory | None = None,
        episode_start: Any = None,
        deterministic: bool = True,
    ) -> tuple[np.ndarray, Memory | None]:
        """Act on one observation, or on one for each environment. Pass the returned state back in.

        With the shape (environments, steps, channels), each environment has several consecutive steps.
        """
        observations = self._as_observations(observation)
        rows = np.atleast_2d(observations)
        memory = self.blank_memory(len(rows))
        if state is not None:
            if [np.shape(part) for part in state] != [part.shape for part in memory]:
                raise ValueError(f"state must be what predict last returned for {len(rows)} environments.")
            going_on = ~np.broadcast_to(np.asarray(episode_start, bool), len(rows))
            for blank, part in zip(memory, state, strict=True):
                blank[going_on] = part[going_on]
        if rows.ndim == 2 or inherits(self, Agent, "policy"):
            actions, memory = self.policy(rows, memory, deterministic)
        else:  # any other policy takes one step at a time
            columns = []
            for step in np.ascontiguousarray(rows.swapaxes(0, 1)):
                actions, memory = self.policy(step, memory, deterministic)
                columns.append(actions)
            actions = np.stack(columns, axis=1)
        return np.asarray(actions).reshape(observations.shape[:-1]), memory or None

    def _as_observations(self, given: Any) -> np.ndarray:
        observations = np.ascontiguousarray(given, np.float32)
        if observations.ndim > 3 or observations.shape[-1] != self.channels:
            raise ValueError(
                f"expected observations of {self.channels} channels, not shape {observations.shape}."
            )
        if not np.isfinite(observations).all():
            raise ValueError("the observation holds NaN or infinity.")
        return observations

    def policy(
        self, observations: np.ndarray, memory: Memory, deterministic: bool
    ) -> tuple[np.ndarray, Memory]:
        """An action for each observation, and the new memory. It may write to `memory` alone."""
        steps = observations.reshape(len(observations), -1, self.channels)
        actions, memory = self.act(steps, memory, deterministic)
        return actions.reshape(observations.shape[:-1]), memory

    def act(self, steps: np.ndarray, memory: Memory, deterministic: bool) -> tuple[np.ndarray, Memory]:
        """Fill this in place of `policy` to take many steps at once, as (environments, steps, channels)."""
        raise NotImplementedError(f"{type(self).__name__} needs a policy.")

    def select(self, logits: np.ndarray, deterministic: bool) -> np.ndarray:
        """The best action along the last axis, or a draw from the softmax."""
        return (logits if deterministic else logits + self.predict_rng.gumbel(size=logits.shape)).argmax(-1)

    def blank_memory(self, count: int) -> Memory:
        """The memory of `count` environments at the start of an episode. Empty if the agent has none."""
        return ()

    def stack_predictor(
        self, agents: Sequence[Self], episodes: Sequence[np.ndarray], device: str
    ) -> Callable[[], list[np.ndarray]] | None:
        """For agents with one `stack_key`, a function that gives what each would `predict` on its episodes.

        It returns an array with a flat row for each agent, and a second one if they can be `settled`.
        """
        return None

    def settled(self) -> Agent | None:
        """For an agent with a control signal: itself, as it is when no earlier cue has left a trace."""
        return None

    # Looking inside

    def probabilities(self, observations: Any, episode_starts: Any = None) -> np.ndarray:
        """For consecutive steps, the chance of each action when `predict` is not deterministic."""
        layers = self._layers(observations, episode_starts)
        return layers["probabilities"] if "probabilities" in layers else softmax(layers["logits"])

    def activity(self, observations: Any, episode_starts: Any = None) -> Layers:
        """For consecutive steps, each layer's activity, of shape (steps, units). Nothing is learned.

        Memory is blank at the first step, and wherever `episode_starts` is true. Observations of shape
        (episodes, steps, channels) give layers of shape (episodes, steps, units).
        """
        return {
            name: own
            for name, own in self._layers(observations, episode_starts).items()
            if name != "probabilities"
        }

    def read_layers(self, steps: np.ndarray, memory: Memory) -> Layers:
        """Fill this with arrays of shape (episodes, steps, units), among them `logits` or `probabilities`."""
        raise NotImplementedError(f"{type(self).__name__} needs read_layers to show its activity.")

    def _layers(self, given: Any, episode_starts: Any) -> Layers:
        observations = self._as_observations(given)
        if not observations.size:
            raise ValueError("there are no observations.")
        author = next(kind for kind in type(self).__mro__ if "read_layers" in vars(kind))
        if author is not Agent and not inherits(self, author, "predict", "policy", "act", "select"):
            raise ValueError(
                f"{type(self).__name__} changes how actions are chosen, so it needs its own read_layers."
            )
        episodes = observations.reshape(-1, np.atleast_2d(observations).shape[-2], self.channels)
        starts = np.zeros(episodes.shape[1], bool) if episode_starts is None else np.asarray(episode_starts)
        if starts.shape != episodes.shape[1:2] or not np.isin(starts, [0, 1]).all():
            raise ValueError(f"episode_starts needs true or false for each of {episodes.shape[1]} steps.")
        pieces = np.split(episodes, 1 + np.flatnonzero(starts[1:]), axis=1)
        parts = [self.read_layers(piece.copy(), self.blank_memory(len(piece))) for piece in pieces]
        return {
            name: np.concatenate([part[name] for part in parts], axis=1).reshape(*observations.shape[:-1], -1)
            for name in parts[0]
        }

    # Saving

    def state_dict(self) -> dict[str, Any]:
        """All that the agent has learned or holds in mind, as nested dicts of arrays and numbers."""
        raise NotImplementedError(f"{type(self).__name__} needs state_dict and load_state_dict to be saved.")

    def load_state_dict(self, state: dict[str, Any]) -> None:
        raise NotImplementedError

    def check_finite(self) -> None:
        """Raise FloatingPointError if learning has diverged, so that a broken agent is never scored."""
        if not inherits(self, Agent, "state_dict") and not _finite(self.state_dict()):
            raise diverged(self)

    def save(self, path: str | PathLike) -> None:
        """Write the agent and its place in the curriculum to exactly this path, for `agents.load`."""
        if lost := list(constructor_arguments(type(self))):
            raise ValueError(f"{name_of(type(self))} cannot be saved with {lost[0]}. Declare it in Settings.")
        write_archive(
            path,
            {
                "agent": name_of(type(self)),
                "seed": self.seed,
                "settings": self.settings.model_dump(mode="json"),
                "trials": self.trials,
                "budget": self.budget,
                "rngs": [rng.bit_generator.state for rng in (self.rng, self.predict_rng)],
                "place": self.cursor.state_dict(),
                "state": self.state_dict(),
            },
        )


def learn_together(agents: Sequence[Agent], trials: int, device: str = "cpu") -> None:
    """`learn` for each agent, stacked where their models allow it. Each needs its own environment."""
    trials = whole_number(trials, "trials", 0, MAX_TRIALS)
    if len({id(agent.env.unwrapped) for agent in agents}) < len(agents):
        raise ValueError("agents that learn together need an environment each.")
    stacks: dict[Hashable, list[Agent]] = {}
    for agent in agents:
        stacks.setdefault(agent.stack_key(), []).append(agent)
    for agent in stacks.pop(None, []):
        agent.learn(trials)
    for stack in stacks.values():
        with ExitStack() as exits:
            for agent in stack:
                exits.enter_context(agent.cursor.resumed())
            stack[0].train_stack(stack, trials, device)
        for agent in stack:
            agent.check_finite()


def inherits(agent: object, base: type, *methods: str) -> bool:
    """Whether the agent has these methods from `base`, with no subclass, mixin or assignment in between."""
    return all(getattr(getattr(agent, name), "__func__", None) is getattr(base, name) for name in methods)


def constructor_arguments(kind: type) -> dict[str, Any]:
    """The named arguments of an agent's constructor, past `env` and `seed`, with their defaults."""
    _, *parameters = signature(kind).parameters.values()
    named = [one for one in parameters if one.kind in (one.POSITIONAL_OR_KEYWORD, one.KEYWORD_ONLY)]
    return {
        one.name: None if one.default is one.empty else one.default for one in named if one.name != "seed"
    }


def diverged(agent: Agent) -> FloatingPointError:
    name = name_of(type(agent))
    return FloatingPointError(f"{name} diverged: it holds NaN or infinity. Try a lower learning rate.")


def _finite(tree: Any) -> bool:
    if isinstance(tree, dict | list | tuple):
        return all(map(_finite, tree.values() if isinstance(tree, dict) else tree))
    if hasattr(tree, "isfinite"):  # a tensor
        return bool(tree.isfinite().all())
    floating = isinstance(tree, float) or (
        isinstance(tree, np.ndarray | np.generic) and tree.dtype.kind == "f"
    )
    return not floating or bool(np.isfinite(tree).all())
