"""Reward learners on environments that are not the suite's."""

import gymnasium as gym
import numpy as np
import pytest

import agents
import ctrl_lab

REWARD_LEARNERS = [name for name, entry in agents.AGENTS.items() if entry.family in ("rl", "dopamine")]


class TMaze(gym.Env):
    """A sign, a corridor, and a junction at which the sign's side pays."""

    observation_space, action_space = gym.spaces.Box(0, 1, (4,)), gym.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.side, self.place = int(self.np_random.integers(2)), 0
        return np.eye(4, dtype=np.float32)[self.side], {}

    def step(self, action):
        self.place += 1
        seen, ended = np.eye(4, dtype=np.float32)[min(1 + self.place, 3)], self.place == 3
        return seen, float(ended and action == self.side), ended, False, {"target": "a word of its own"}


def mean_return(agent, env, episodes=20):
    total = 0
    for seed in range(episodes):
        (seen, _), state, over = env.reset(seed=seed), None, False
        while not over:
            action, state = agent.predict(seen, state)
            seen, reward, *ends, _ = env.step(action)
            total, over = total + reward, any(ends)
    return total / episodes


def test_ppo_balances_a_pole():
    """Random presses last about 22 steps."""
    trained = [agents.make("ppo", gym.make("CartPole-v1"), seed).learn(30_000) for seed in (1000, 1001, 1002)]
    assert np.mean([mean_return(agent, gym.make("CartPole-v1"), 5) for agent in trained]) > 120


def test_dopamine_learns_a_t_maze():
    assert mean_return(agents.make("dopamine", TMaze(), seed=1000).learn(3000), TMaze()) == 1


@pytest.mark.parametrize("name", [name for name in REWARD_LEARNERS if name != "ppo-pfc"])
def test_every_step_is_a_trial_and_a_saved_agent_goes_on(name, tmp_path):
    # The same size as in that agent's own tests, since each size is compiled anew.
    size = (
        {"loops": 1, "prefrontal_striatum_size": 1, "motor_striatum_size": 7}
        if name == "basal-ganglia"
        else {}
    )
    agent = agents.make(name, TMaze(), **size).learn(64)
    agent.save(tmp_path / "agent")
    loaded = agents.load(tmp_path / "agent")
    assert loaded.settings == agent.settings
    assert loaded.predict(np.eye(4))[0].shape == (4,)
    with pytest.raises(ValueError, match="pass the environment"):
        loaded.learn(1)
    assert agents.load(tmp_path / "agent", env=TMaze()).learn(64).trials == 128


def test_what_needs_the_suite_says_so(tmp_path):
    with pytest.raises(ValueError, match="needs the correct actions"):
        agents.make("pfc", gym.make("CartPole-v1"))
    with pytest.raises(ValueError, match="needs to know the cues"):
        agents.make("ppo-pfc", gym.make("CartPole-v1"))
    with pytest.raises(ValueError, match="needs a task of this suite"):
        ctrl_lab.run(env="CartPole-v1", agent="ppo", out=tmp_path)
