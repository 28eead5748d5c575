"""What all agents share: Stable-Baselines3's `learn`, `predict` and `save`."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from os import PathLike
from typing import Any, ClassVar, NamedTuple, Self, cast

import gymnasium as gym
import numpy as np
from gymnasium.spaces import Box, Discrete

from agents.archive import write_archive
from agents.cursor import Cursor, CursorInCopies
from agents.layers import Layers, draw, softmax
from agents.registry import name_of
from agents.settings import Settings
from ctrl_envs import UNSCORED, Layout, Steps, TaskEnv
from ctrl_envs.checks import MAX_SEED, MAX_TRIALS, signature, whole_number, with_keys
lazy from agents.vector_env import SharedClockVectorEnv

__all__ = ["Agent", "Layers", "Memory", "Settings"]

Memory = tuple[np.ndarray, ...]
"""What an agent carries from step to step in `predict`. Each array has one row for each environment."""


@dataclass(slots=True)
class Decision:
    """The training step that awaits its outcome."""

    observation: Any = None
    preferences: Any = None
    """One for each action, as `choose` found them."""
    memory: Memory = ()
    """What `preferences` returned with them. Each array has one row."""
    action: int = 0
    """What was pressed. In a fit, that is the person's choice."""
    prediction_error: float = np.nan
    """`reinforce` may note here the error that it learns from, which a fit then gives as a regressor."""


class Agent:
    """A learner. A subclass that learns from reward fills `preferences` and `reinforce`."""

    Settings: ClassVar[Any] = Settings
    feedback: ClassVar[str] = "reward"
    """What it learns from. Reports show this beside its name, with `given`."""
    given: ClassVar[Sequence[str]] = ()
    """What else it is handed, and does not have to learn."""
    search: ClassVar[Mapping[str, Any]] = {}
    """The settings that `tune` searches, each with a range such as "0.001..0.1" or a list of choices."""
    fitted: ClassVar[Mapping[str, Any]] = {}
    """The same for `fit`. A setting with a single value is held at it."""
    changeable: ClassVar[Collection[str]] = ()
    """The settings that `change` takes: those that are read where they are used, or in `apply_settings`."""
    explores: ClassVar[bool] = True
    """Whether its responses in training are drawn, and not always the preferred ones."""

    def __init__(self, env: gym.Env, seed: int = 0, **settings: Any) -> None:
        self._settings = self.Settings.checked(settings)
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
        self.decision = Decision()
        self.prediction_errors = np.empty(0)
        """For each step of the last `lead`, the error that the agent noted, or NaN."""
        self.trials = 0
        self.budget = 16_384
        """The trials that a schedule stretches over. The runner sets it to the run's budget."""
        # predict has its own generator, so that a test leaves training untouched.
        self.rng, self.predict_rng = np.random.default_rng(self.seed).spawn(2)

    @property
    def settings(self) -> Any:
        return self._settings

    @settings.setter
    def settings(self, _: Any) -> None:
        raise AttributeError("give settings to agents.make(name, env), or later to agent.change.")

    def declared_layout(self) -> Layout | None:
        """The meaning of the channels, if the task or a wrapper declares it."""
        return self.cursor.layout

    def change(self, **settings: Any) -> Self:
        """Change settings from now on. All that the agent has learned stays."""
        given = with_keys(settings, self.Settings.model_fields, "setting")
        new = self.Settings.checked(dict(self.settings) | given)
        for name in given:
            if name not in self.changeable and getattr(new, name) != getattr(self.settings, name):
                valid = ", ".join(name for name in self.Settings.model_fields if name in self.changeable)
                raise ValueError(
                    f"{name} is fixed once {name_of(type(self))} is made. "
                    f"The settings that its class lists as changeable are: {valid or 'none'}."
                )
        self._settings = new
        self.apply_settings()
        return self

    def apply_settings(self) -> None:
        """Called after `change`. Renew here whatever was worked out from the settings."""

    # Learning

    def learn(self, trials: int | None = None, *, total_timesteps: int | None = None) -> Self:
        """Train on this many more trials. The first call starts the curriculum, and later ones go on.

        `total_timesteps` is Stable-Baselines3's name for the same argument, and counts trials too.
        """
        if (trials is None) == (total_timesteps is None):
            raise ValueError("learn needs one number of trials.")
        trials = whole_number(total_timesteps if trials is None else trials, "trials", 0, MAX_TRIALS)
        with self.cursor.resumed():
            for count, feedback in self.cursor.stretches(trials):
                if feedback:
                    self.train(count)
                else:
                    self._perform(count)
        self.check_finite()
        return self

    def _perform(self, trials: int) -> None:
        """Without feedback the agent responds as in a test, so that no kind of learning goes on."""
        cursor, core = self.cursor, cast(TaskEnv, self.env.unwrapped)
        offset, goal = self.trials - core.stepped_trials, self.trials + trials
        while self.trials < goal:
            state = None if cursor.episode_start else cursor.memory or None
            action, state = self.predict(cursor.observation, state, cursor.episode_start, not self.explores)
            cursor.observation, _, terminated, truncated, _ = cursor.env.step(int(action))
            cursor.memory, cursor.episode_start = state or (), terminated or truncated
            self.trials = offset + core.stepped_trials
            if cursor.episode_start:
                cursor.observation, _ = cursor.env.reset()

    def train(self, trials: int) -> None:
        """One step at a time: choose, act, and learn from the outcome."""
        cursor, decision, env = self.cursor, self.decision, self.cursor.env
        observation, ended, goal = cursor.observation, cursor.episode_start, self.trials + trials
        core: Any = env.unwrapped if cursor.in_suite else None  # elsewhere, every step is a trial
        offset = self.trials - core.stepped_trials if core else 0  # a wrapper may repeat steps
        while self.trials < goal:
            if ended:
                self._begin_episode()
            # A copy, since a wrapper may write the next observation into the same array.
            decision.observation, cursor.episode_start = np.array(observation), bool(ended)
            decision.action = self.choose(observation)
            observation, reward, terminated, truncated, info = env.step(decision.action)
            self._learn_outcome(float(reward), not core or info.get("target", 0) >= 0, info)
            self.trials = offset + core.stepped_trials if core else self.trials + 1
            if ended := terminated or truncated:
                observation, _ = env.reset()
        cursor.observation, cursor.episode_start = observation, bool(ended)

    def lead(self, steps: Steps, nudges: np.ndarray) -> np.ndarray:
        """Learn from given steps, and return the preferences that each step had before its feedback.

        The choice on a step is the highest of its preferences plus its row of `nudges`. So an infinite nudge
        holds the agent to a person's choice, noise simulates one, and NaN is a missed response.
        """
        self._need_preferences("be fitted")
        decision, preferences = self.decision, np.empty(nudges.shape)
        missed, self.prediction_errors = np.isnan(nudges[:, 0]).tolist(), np.empty(len(nudges))
        rows = zip(steps.observations, *(part.tolist() for part in steps[1:]), strict=True)
        for step, (observation, target, context, phase, start) in enumerate(rows):
            if start:
                self._begin_episode()
            decision.observation, decision.preferences, self.cursor.episode_start = observation, None, start
            decision.action = self.choose(observation)
            if decision.preferences is None:
                raise ValueError(
                    f"{name_of(type(self))} cannot be fitted: its choose must call super().choose or "
                    "self.draw_action, and its reinforce must take the action from self.decision."
                )
            preferences[step] = decision.preferences
            if not missed[step]:
                decision.action = int((preferences[step] + nudges[step]).argmax())
            scored = target != UNSCORED and not missed[step]
            info = {"target": target, "context": context, "phase": phase}
            self._learn_outcome(float(scored and decision.action == target), scored, info)
            self.prediction_errors[step] = decision.prediction_error
            self.trials += scored
        return preferences

    def _begin_episode(self) -> None:
        self.start_episode()
        self.cursor.memory = self.blank_memory(1)

    def _learn_outcome(self, reward: float, scored: bool, info: dict[str, Any]) -> None:
        """A learner from reward may know whether a step was scored, and nothing else of `info`."""
        self.reinforce(reward, scored)

    def start_episode(self) -> None:
        """Called before the first step of each training episode."""

    def choose(self, observation: np.ndarray) -> int:
        """The action on a training step. By default it is drawn by the choice rule."""
        return self.draw_action(self._weigh(observation))

    def draw_action(self, preferences: np.ndarray) -> int:
        """Note the preferences of a training step, and draw an action from them by the choice rule."""
        self.decision.preferences = preferences
        return int(draw(self.choice_rule(preferences), self.rng))

    def _weigh(self, observation: np.ndarray) -> np.ndarray:
        step = np.array(observation, np.float32)[None, None]
        preferences, self.cursor.memory = self._preferences(step, self.cursor.memory)
        self.decision.preferences, self.decision.memory = preferences[0, 0], self.cursor.memory
        return preferences[0, 0]

    def reinforce(self, reward: float, scored: bool) -> None:
        """Learn from the outcome of `self.decision`."""
        raise NotImplementedError

    def make_vector_env(self, num_envs: int) -> gym.vector.VectorEnv:
        """Copies of the environment on one clock, for a `train` of your own. Call this in `__init__`."""
        if self.cursor.withholds_feedback:
            raise ValueError("a vector loop of your own would learn from a phase without feedback.")
        self.cursor = CursorInCopies(self.env, self.seed, num_envs)
        return SharedClockVectorEnv(self.cursor.envs)

    # Acting

    def preferences(self, steps: np.ndarray, memory: Memory) -> tuple[np.ndarray, Memory]:
        """How much the agent prefers each action, and its memory after the last step. Nothing is learned.

        `steps` has the shape (environments, steps, channels), and the result (environments, steps, actions).
        """
        raise NotImplementedError(f"{type(self).__name__} needs the method preferences.")

    def choice_rule(self, preferences: np.ndarray) -> np.ndarray:
        """The probability of each action along the last axis. By default, the softmax."""
        return softmax(preferences)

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
        if rows.ndim == 2 or intact(self).responses:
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
        """An action for each observation, and the new memory: the preferred one, or a drawn one."""
        steps = observations.reshape(len(observations), -1, self.channels)
        preferences, memory = self._preferences(steps, memory)
        if deterministic:
            actions = preferences.argmax(axis=-1)
        else:
            actions = draw(self.choice_rule(preferences), self.predict_rng)
        return actions.reshape(observations.shape[:-1]), memory

    def _preferences(self, steps: np.ndarray, memory: Memory) -> tuple[np.ndarray, Memory]:
        preferences, memory = self.preferences(steps, memory)
        if np.shape(preferences) != (shape := (*steps.shape[:2], self.actions)):
            raise ValueError(f"preferences must have the shape {shape}, not {np.shape(preferences)}.")
        if np.isnan(preferences).any():
            raise diverged(self)
        return preferences, memory

    def _need_preferences(self, purpose: str) -> None:
        if not intact(self).responses:
            raise ValueError(
                f"{name_of(type(self))} cannot {purpose}, because it has its own predict or policy. "
                "Define preferences in their place."
            )

    def blank_memory(self, count: int) -> Memory:
        """The memory of `count` environments at the start of an episode. Empty if the agent has none."""
        return ()

    def settled(self) -> Agent | None:
        """For an agent with a control signal: itself, as it is when no earlier cue has left a trace."""
        return None

    # Looking inside

    def probabilities(self, observations: Any, episode_starts: Any = None) -> np.ndarray:
        """For consecutive steps, the chance of each action when `predict` is not deterministic."""
        self._need_preferences("give probabilities")
        found = self._by_episode(lambda *run: {"": self._preferences(*run)[0]}, observations, episode_starts)
        return self.choice_rule(found[""])

    def activity(self, observations: Any, episode_starts: Any = None) -> Layers:
        """For consecutive steps, each layer's activity, of shape (steps, units). Nothing is learned.

        Memory is blank at the first step, and wherever `episode_starts` is true. Observations of shape
        (episodes, steps, channels) give layers of shape (episodes, steps, units).
        """
        if not intact(self).layers:
            raise ValueError(
                f"{type(self).__name__} changes how actions are chosen, so it needs its own read_layers."
            )
        return self._by_episode(self.read_layers, observations, episode_starts)

    def read_layers(self, steps: np.ndarray, memory: Memory) -> Layers:
        """Fill this with named arrays of shape (episodes, steps, units)."""
        return {}

    def _by_episode(self, read: Callable[..., Layers], given: Any, episode_starts: Any) -> Layers:
        observations = self._as_observations(given)
        if not observations.size:
            raise ValueError("there are no observations.")
        episodes = observations.reshape(-1, np.atleast_2d(observations).shape[-2], self.channels)
        starts = np.zeros(episodes.shape[1], bool) if episode_starts is None else np.asarray(episode_starts)
        if starts.shape != episodes.shape[1:2] or not np.isin(starts, [0, 1]).all():
            raise ValueError(f"episode_starts needs true or false for each of {episodes.shape[1]} steps.")
        pieces = np.split(episodes, 1 + np.flatnonzero(starts[1:]), axis=1)
        parts = [read(piece.copy(), self.blank_memory(len(piece))) for piece in pieces]
        return {
            name: np.concatenate([part[name] for part in parts], axis=1).reshape(*observations.shape[:-1], -1)
            for name in parts[0]
        }

    # Saving

    state_dict: Callable[[], dict[str, Any]]
    """Define this to give all that the agent has learned or holds in mind, as nested dicts of arrays."""
    load_state_dict: Callable[..., None]

    def check_finite(self) -> None:
        """Raise FloatingPointError if learning has diverged, so that a broken agent is never scored."""
        if hasattr(self, "state_dict") and not _finite(self.state_dict()):
            raise diverged(self)

    def save(self, path: str | PathLike) -> None:
        """Write the agent and its place in the curriculum to exactly this path, for `agents.load`."""
        check_savable(type(self))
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


class Intact(NamedTuple):
    """What is sure to run all the methods that a subclass, a mixin or an assignment has replaced."""

    responses: bool
    """Reading its responses from `preferences`, for many steps at once."""
    layers: bool
    bulk: bool
    """Taking its training responses from `update`."""
    stack: bool
    lead: bool
    """A `lead` of its own that takes all steps at once."""


def intact(agent: Agent) -> Intact:
    """The one place that asks who has overridden what."""

    def as_in(kind: type, *methods: str) -> bool:
        return all(getattr(getattr(agent, m), "__func__", None) is getattr(kind, m) for m in methods)

    reader = next(kind for kind in type(agent).__mro__ if "read_layers" in vars(kind))
    authors = [kind for kind in type(agent).__mro__ if vars(kind).get("update_responds")]
    responses = as_in(Agent, "predict", "policy")
    layers = reader is Agent or as_in(reader, "predict", "policy", "preferences")
    training = "update", "preferences", "choose", "start_episode"
    bulk = responses and bool(authors) and as_in(authors[0], *training)
    loop = "learn", "train", "lead", "loss", "build_optimizer", "train_step"
    stack = bulk and vars(type(agent)).get("per_run") is not None and as_in(authors[-1], *training, *loop)
    leaders = [kind for kind in type(agent).__mro__ if "lead" in vars(kind) and kind is not Agent]
    leader = leaders[-1] if leaders else Agent  # the first to replace it
    lead = responses and as_in(leader, "preferences", "choose", "reinforce", "start_episode")
    return Intact(responses, layers, bulk, stack, lead)


def check_savable(kind: type[Agent]) -> None:
    if not hasattr(kind, "state_dict"):
        raise ValueError(f"{name_of(kind)} cannot be saved: it needs state_dict and load_state_dict.")
    if lost := list(constructor_arguments(kind)):
        raise ValueError(f"{name_of(kind)} cannot be saved with {lost[0]}. Declare it in Settings.")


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
