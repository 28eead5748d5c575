"""What a researcher overrides, wraps or registers is what runs."""

from dataclasses import replace

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.envs.registration import WrapperSpec
from sb3_contrib import RecurrentPPO
from stable_baselines3 import DQN, PPO
from stable_baselines3.common.vec_env import VecNormalize
from torch import nn
from torch.optim import SGD

import agents
import agents.sb3
import ctrl_envs
import ctrl_lab
from agents.archive import read_archive
from agents.encoder import InputEncoder
from agents.supervised.stack import stackable
from ctrl_envs import Layout, Sequences, Task, TaskEnv
from ctrl_lab.commands import RunsFailed

SOCIAL, BLOCKED, AX = (
    "SocialHierarchy-interleaved-v0",
    "SocialHierarchy-blocked-v0",
    "OneTwoAX-interleaved-v0",
)
# Trials and settings with which each agent learns SOCIAL, unless a wrapper or a hook prevents it.
ENOUGH = {
    "pfc": (640, {"learning_rate": 0.02}),
    "mlp": (1280, {"learning_rate": 0.02}),
    "lstm": (1280, {"learning_rate": 0.03}),
    "pfc-learned": (768, {}),
    "dqn": (1536, {}),
    "dopamine": (256, {}),
}
pytestmark = pytest.mark.usefixtures("no_figures", "own_registry")


@pytest.fixture
def run(tmp_path):
    def run(**keys):
        return ctrl_lab.run(out=tmp_path, **{"env": SOCIAL, "seeds": 1, "probes": 0, "jobs": 1} | keys)

    return run


def register(**changes):
    gym.registry["Mine-v0"] = replace(gym.spec(SOCIAL), id="Mine-v0", **changes)
    return "Mine-v0"


# Environments


class Blind(gym.ObservationWrapper):
    def observation(self, observation):
        return 0 * observation


class BlindEnv(TaskEnv):
    def __init__(self, dimming=0.0, **arguments):
        super().__init__(**arguments)
        self.dimming = dimming

    def step(self, action):
        observation, *rest = super().step(action)
        return observation * np.float32(self.dimming), *rest

    def reset(self, **arguments):
        observation, info = super().reset(**arguments)
        return observation * np.float32(self.dimming), info


class BlindAtTest(Blind):
    def observation(self, observation):
        return observation * (self.unwrapped.split == "train")


def wrapped_in(wrapper, **options):
    gym_name = f"{wrapper.__module__}:{wrapper.__name__}"
    return {"additional_wrappers": (WrapperSpec(wrapper.__name__, gym_name, options),)}


@pytest.mark.parametrize("agent", ["pfc", "mlp", "dqn", "dopamine"])
@pytest.mark.parametrize(
    "changes",
    [
        wrapped_in(Blind),
        wrapped_in(BlindAtTest),
        {"entry_point": BlindEnv},
        {"entry_point": lambda **arguments: Blind(TaskEnv(**arguments))},
    ],
    ids=["wrapper", "wrapper-at-test", "subclass", "factory"],
)
def test_a_blinded_environment_is_scored_at_chance(run, agent, changes):
    trials, settings = ENOUGH[agent]
    results = run(env=register(**changes), agent=agent, trials=trials, set=settings)
    assert results.summary["test_accuracy"].tolist() == [0.5]


def test_a_subclass_takes_options_and_goes_to_workers(run):
    results = run(
        env=register(entry_point=BlindEnv),
        agent="pfc",
        set={"dimming": [0, 1], "learning_rate": 0.02},
        trials=1280,
        jobs=2,
    )
    assert results.summary.set_index("dimming")["test_accuracy"].to_dict() == {0: 0.5, 1: 1}


@pytest.mark.parametrize("id", [SOCIAL, "OneTwoAX-blocked-v0", "Trees-blocked-v0"])
def test_a_wrapper_that_changes_nothing_changes_no_score(run, id):
    gym.registry["Mine-v0"] = replace(gym.spec(id), id="Mine-v0", **wrapped_in(gym.Wrapper))
    results = run(
        env=[id, "Mine-v0"], agent=["pfc", "dopamine"], trials=600, probes=2, set={"maintenance": 0.5}
    )
    columns = ["test_accuracy", "area_under_curve", "switch_cost", "settled_accuracy"]
    np.testing.assert_array_equal(*(rows[columns] for _, rows in results.summary.groupby("env")))


class Counter:
    """Presses left on the first three steps of an episode, and right after them."""

    def __init__(self, env, seed):
        self.env = env
        env.reset(seed=seed)

    def learn(self, trials):
        for _ in range(trials):
            if self.env.step(0)[3]:
                self.env.reset()
        assert self.env.spec.max_episode_steps == 3

    def predict(self, seen, state=None, episode_start=None, deterministic=True):
        steps = 0 if state is None else state
        return np.full(len(seen), int(steps >= 3)), steps + 1


def test_a_time_limit_applies_in_training_and_in_tests(run):
    row = run(env=register(max_episode_steps=3), agent=Counter, trials=10).summary.iloc[0]
    assert (row["hit_rate"], row["false_alarm_rate"]) == (0, 0)


def test_a_patch_of_step_itself_is_not_bypassed(run, monkeypatch):
    def step(self, action, stock=TaskEnv.step):
        observation, *rest = stock(self, action)
        return 0 * observation, *rest

    monkeypatch.setattr(TaskEnv, "step", step)
    assert run(agent=["pfc", "dqn"], trials=2500).summary["test_accuracy"].max() < 0.55
    with pytest.raises(ValueError, match="vectorization_mode"):
        gym.make_vec(SOCIAL, 2)


def test_batches_do_not_drop_wrappers():
    with pytest.raises(ValueError, match="no wrapper or subclass"):
        ctrl_envs.batches(register(**wrapped_in(Blind)), 32)


def test_an_entry_point_that_ignores_the_split_is_refused(run):
    with pytest.raises(ValueError, match="asked for the test split"):
        run(env=register(entry_point=lambda **_: gym.make(SOCIAL)), agent="mlp")


class Aside(Task):
    """The answer is on a channel that is no cue and in no slot."""

    layout = Layout(["cue", "a", "b", "answer"], cues=["cue"], slots=[["a"], ["b"]])

    def sample(self, rng, contexts, variant):
        lit, answers = rng.integers(1, 3, size=len(contexts)), rng.integers(2, size=len(contexts))
        stimuli = np.column_stack([0 * lit, lit, np.where(answers, 3, ctrl_envs.BLANK)])
        return Sequences(stimuli[:, None], answers[:, None])


@pytest.mark.parametrize("sequential", [False, True])
def test_no_channel_is_dropped(run, sequential, monkeypatch):
    monkeypatch.setattr(Aside, "layout", replace(Aside.layout, sequential=sequential))
    ctrl_envs.register("Aside-v0", Aside)
    results = run(env="Aside-v0", agent=["mlp", "pfc", "ppo", "ppo-pfc", "a2c", "dqn"], trials=3000)
    assert results.summary["test_accuracy"].tolist() == [1] * 6


# Hooks


def left(self, steps, memory):
    return np.tile([1.0, 0.0], (*steps.shape[:2], 1)), memory


def stepwise_left(self, observations, memory, deterministic):
    return np.zeros(len(observations), int), memory


def predict_left(self, observations, state=None, episode_start=None, deterministic=True):
    return np.zeros(len(observations), int), None


def frozen_model(self):
    model = agents.find("pfc").build(self)
    model.gate = lambda hidden, control: 0 * hidden
    return model


def blind_encoder(self):
    encoder = InputEncoder(self.channels, self.cursor.layout)
    encoder.order, encoder._in_order = 0 * encoder.order, False
    return encoder


def spoil(name):
    """Learns as usual, and then forgets all."""

    def hook(self, trials):
        result = getattr(agents.find("pfc"), name)(self, trials)
        self.model.output_weight.data.zero_()
        return result

    return hook


HOOKS = [
    *((name, "policy", stepwise_left) for name in ("pfc", "lstm", "pfc-learned", "dqn", "dopamine")),
    *((name, "preferences", left) for name in ("pfc", "dqn", "dopamine")),
    ("pfc", "build_optimizer", lambda self, parameters: SGD(parameters, lr=1e-9)),
    ("pfc", "predict", predict_left),
    ("pfc", "build", frozen_model),
    ("pfc", "build_encoder", blind_encoder),
    ("pfc", "loss", lambda self, logits, targets: nn.functional.cross_entropy(logits, 0 * targets)),
    (
        "pfc",
        "penalty",
        lambda self, model: 1e3 * model.hidden_weight.abs().sum() + 1e3 * model.output_weight.abs().sum(),
    ),
    ("pfc", "replay", lambda self, inputs, targets: (inputs.repeat(3, 1), 1 - targets.repeat(3))),
    ("pfc", "update", lambda self, steps: None),
    ("pfc", "learn", spoil("learn")),
    ("pfc", "train", spoil("train")),
    ("pfc-learned", "update", lambda self, steps: None),
    ("dopamine", "choose", lambda self, observation: 0),
    ("dopamine", "reinforce", lambda self, reward, scored: None),
    ("dqn", "build", lambda self, envs: DQN("MlpPolicy", envs, learning_starts=10**6, buffer_size=99)),
]
TEST = next(ctrl_envs.batches(SOCIAL, 192, seed=0, split="test"))


def score(agent):
    actions, state = [], None
    for observation in TEST.observations:
        action, state = agent.predict(observation[None], state)
        actions.append(action[0])
    return np.mean(actions == TEST.targets)


@pytest.mark.parametrize("name", ENOUGH)
def test_without_a_hook_these_agents_learn(name):
    trials, settings = ENOUGH[name]
    for seed in 0, 1:
        assert score(agents.make(name, gym.make(SOCIAL), seed, **settings).learn(trials)) > 0.85


@pytest.mark.parametrize("mixin", [False, True], ids=["subclass", "mixin"])
@pytest.mark.parametrize(
    ("name", "hook", "function"), HOOKS, ids=[f"{name}-{hook}" for name, hook, _ in HOOKS]
)
def test_a_hook_has_the_same_effect_in_python_in_the_runner_and_in_a_stack(run, name, hook, function, mixin):
    base, stacking = agents.find(name), {"per_run": ()} if name == "pfc" else {}
    bases, members = (
        ((type("Mixin", (), {hook: function}), base), {}) if mixin else ((base,), {hook: function})
    )
    kind = type("Changed", bases, members | stacking)
    trials, settings = ENOUGH[name]
    alone = kind(gym.make(SOCIAL), 0, **settings).learn(trials)
    together = [kind(gym.make(SOCIAL), seed, **settings) for seed in (0, 1)]
    agents.learn_together(together, trials)
    if hook in ("build", "build_encoder", "penalty", "replay") and stacking:
        assert stackable(together) == [together]
    in_runner = run(agent=kind, seeds=2, trials=trials, set=settings).summary["test_accuracy"]
    in_python, *in_stack = map(score, [alone, *together])
    assert max(in_python, *in_stack, *in_runner) < 0.7
    assert in_python == pytest.approx(in_runner[0], abs=0.06) == in_stack[0]


def test_a_policy_of_a_supervised_agent_also_answers_in_training():
    agent = type("Lefty", (agents.find("pfc"),), {"policy": stepwise_left})(gym.make(SOCIAL, log=True))
    assert not np.hstack(agent.learn(200).env.clock.log)[3].any()


def test_memory_hooks_run_at_each_episode_start(run):
    class Counting(agents.find("random")):
        def start_episode(self):
            self.episodes = getattr(self, "episodes", 0) + 1

        def blank_memory(self, count):
            return (np.full(count, self.episodes),)

        def policy(self, observations, memory, deterministic):
            return (memory[0] < 5).astype(int), (memory[0] + 1,)

    assert Counting(gym.make(SOCIAL)).learn(193).predict(TEST.observations[None, :5])[0].tolist() == [
        [1, 1, 1, 0, 0]
    ]
    row = run(agent=Counting, trials=193).summary.iloc[0]
    assert 96 * (row["hit_rate"] + row["false_alarm_rate"]) == pytest.approx(3)


def test_a_subclass_stacks_only_if_it_says_so():
    kind = type("Plain", (agents.find("pfc"),), {})
    together = [kind(gym.make(SOCIAL), seed) for seed in (0, 1)]
    agents.learn_together(together, 64)
    assert len(stackable(together)) == 2


# Stock algorithms and loops of one's own


@pytest.mark.parametrize("algorithm", [DQN, PPO, RecurrentPPO, "sb3_contrib:QRDQN"])
def test_a_stock_algorithm_runs_on_the_shared_clock(run, algorithm, tmp_path):
    small = {"buffer_size": 1000} if "DQN" in str(algorithm) else {"n_steps": 16, "n_epochs": 1}
    settings = {"n_envs": 4, "block_trials": 202, **small}
    results = run(
        env=BLOCKED, agent=algorithm, set=settings, trials=400, probes=2, log_trials=True, save_agents=True
    )
    [key] = results.conditions.index
    assert results.trials(key, 0)["context"].tolist() == ["popularity"] * 202 + ["competence"] * 198
    loaded = agents.load(tmp_path / "runs" / key / "seed-0.agent.npz")
    assert loaded.learn(100).env.clock.trials == 500
    assert loaded.model._n_updates > 0


def test_a_stock_schedule_stretches_over_the_budget_and_equals_the_models_own_learn():
    kind = agents.find("stable_baselines3:DQN")
    ours, theirs = (kind(gym.make(AX), 0, buffer_size=500, exploration_fraction=1) for _ in range(2))
    ours.budget = 400
    assert ours.learn(200).model.exploration_rate == pytest.approx(0.525)
    with theirs.randomness.in_force():
        theirs.model.learn(400)
    np.testing.assert_equal(ours.learn(200).state_dict()["weights"], theirs.state_dict()["weights"])


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda self, envs: PPO("MlpPolicy", VecNormalize(envs)), "as they are"),
        (lambda self, envs: PPO("MlpPolicy", envs, seed=1), "no seed"),
    ],
)
def test_a_model_that_would_be_scored_wrongly_is_refused(build, message):
    with pytest.raises(ValueError, match=message):
        type("Mine", (agents.sb3.Sb3Agent,), {"build": build})(gym.make(SOCIAL))


class OwnLoop:
    def __init__(self, env, seed, shared=True):
        self.envs = agents.make_vector_env(env, 8) if shared else gym.make_vec(env.spec.id, 8)
        self.envs.reset(seed=seed)

    def learn(self, trials):
        while trials > 0:
            trials -= (self.envs.step(np.zeros(8, int))[4]["target"] >= 0).sum()

    predict = predict_left


class OwnTrain(agents.Agent):
    def __init__(self, env, seed=0):
        super().__init__(env, seed)
        self.envs = self.make_vector_env(8)

    def train(self, trials):
        if not self.trials:
            self.envs.reset()
        OwnLoop.learn(self, trials)
        self.trials = self.env.unwrapped.clock.trials

    policy = stepwise_left


@pytest.mark.parametrize("agent", [OwnLoop, OwnTrain])
@pytest.mark.parametrize("changes", [{}, wrapped_in(gym.Wrapper)], ids=["plain", "wrapped"])
def test_a_vector_loop_of_ones_own_runs_on_the_shared_clock(run, agent, changes):
    keys = {"curriculum": "blocked", "set": {"block_trials": 1604}, "trials": 3200, "probes": 4}
    results = run(env=register(**changes), agent=agent, log_trials=True, **keys)
    contexts = results.trials(results.conditions.index[0], 0)["context"].tolist()
    assert contexts == ["popularity"] * 1604 + ["competence"] * 1596


def test_copies_with_clocks_of_their_own_get_advice(run):
    with pytest.raises(RunsFailed, match="make_vector_env"):
        run(agent=OwnLoop, set={"shared": False}, trials=64)


def test_the_vector_environment_keeps_gymnasiums_conventions():
    envs = gym.wrappers.vector.RecordEpisodeStatistics(agents.make_vector_env(SOCIAL, 2))
    first, _ = envs.reset(seed=1)
    *_, terminations, truncations, info = [envs.step([0, 1]) for _ in range(192)][-1]
    assert (terminations.tolist(), truncations.tolist()) == ([False] * 2, [True] * 2)
    assert info["episode"]["l"].tolist() == [192] * 2
    assert info["final_obs"][0].shape == (34,)
    np.testing.assert_array_equal(envs.reset(seed=1)[0], first)


# Measures


def test_a_measure_of_ones_own_is_in_the_tables_and_the_report(cli, tmp_path):
    (tmp_path / "mine.py").write_text(
        "import ctrl_lab\n@ctrl_lab.measure('Tests taken')\ndef tests(run):\n"
        "    'How often <b> was tested.'\n    return len(run.probe_trials)"
    )
    cli("run", "--env", SOCIAL, "--agent", "random", "--seeds", 2, "--trials", 30, "--probes", 3)
    cli("report", "results", "--measures", "mine")
    assert "Tests taken" in (page := (tmp_path / "results" / "report.html").read_text("utf-8"))
    assert "How often &lt;b&gt; was tested." in page
    assert np.genfromtxt(tmp_path / "results" / "summary.csv", delimiter=",", names=True)[
        "tests"
    ].tolist() == [5, 5]
    with pytest.raises(ValueError, match="already have a column 'forgetting'"):
        ctrl_lab.measure("Mine")(type("forgetting", (), {}))


class NormPenalty(agents.find("mlp")):
    per_run = ()

    def penalty(self, model):
        return 0.05 * sum(weight.norm() for weight in model.parameters())


class WorstTrial(agents.find("mlp")):
    per_run = ()

    def loss(self, logits, targets):
        return nn.functional.cross_entropy(logits, targets, reduction="none").max()


@pytest.mark.parametrize("kind", [NormPenalty, WorstTrial])
def test_a_run_does_not_depend_on_the_others_of_its_stack(kind, tmp_path):
    keys = {"env": "Trees-interleaved-v0", "agent": kind, "trials": 640, "probes": 2, "jobs": 1}
    results = ctrl_lab.run(seeds=4, save_agents=True, out=tmp_path, **keys)
    alone = kind(gym.make(keys["env"]), seed=3).learn(640)
    stacked = read_archive(tmp_path / "runs" / results.conditions.index[0] / "seed-3.agent.npz")["state"]
    for name, weights in alone.state_dict()["weights"].items():
        np.testing.assert_allclose(stacked["weights"][name], weights, atol=1e-4)
