"""The environments among Gymnasium's and Stable-Baselines3's own tools."""

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.wrappers import vector

import ctrl_envs

ID = "SocialHierarchy-blocked-v0"


def test_async_workers_show_the_native_trials(play_vector, same):
    actions = np.random.default_rng(0).integers(2, size=(250, 2))
    workers = gym.make_vec(f"ctrl_envs:{ID}", 2, "async", {"context": "spawn"}, block_trials=100)
    try:
        theirs = play_vector(workers, actions, seed=3)
    finally:
        workers.close()
    assert all(
        map(same, theirs, play_vector(gym.make_vec(ID, 2, block_trials=100), actions, seed=3), strict=True)
    )


def test_vector_wrappers_count_an_episode_without_its_reset_step():
    envs = gym.make_vec(ID, 2, render_mode="rgb_array")
    envs = vector.TransformReward(vector.NormalizeObservation(envs), lambda rewards: 2 * rewards - 1)
    envs = vector.RecordEpisodeStatistics(envs)
    envs.reset(seed=0)
    infos = [envs.step(np.array([0, 1]))[4] for _ in range(192 + 1 + 192)]
    assert not any(infos[192][f"_{key}"].any() for key in ("target", "context", "phase"))
    assert infos[-1]["episode"]["l"][0] == 192
    assert infos[-1]["episode"]["r"][0] == sum(1 - 2 * info["target"][0] for info in infos[193:])
    assert np.shape(envs.render()) == (2, 160, 480, 3)


def test_same_step_autoreset_and_time_limits_keep_blocks_exact():
    mode = {"autoreset_mode": gym.vector.AutoresetMode.SAME_STEP}
    envs = gym.make_vec("OneTwoAX-blocked-v0", 1, "sync", mode, block_trials=50, max_episode_steps=7)
    envs.reset(seed=0)
    infos = [envs.step([0])[4] for _ in range(100)]
    assert [info.get("final_info", info)["context"][0] for info in infos] == [0] * 50 + [1] * 50


def test_evaluate_policy_scores_one_pass_over_the_test_pairs():
    from stable_baselines3.common.env_util import make_vec_env
    from stable_baselines3.common.evaluation import evaluate_policy

    class AlwaysFirst:
        def predict(self, observations, **_):
            return np.zeros(len(observations), int), None

    test = make_vec_env(ID, 2, seed=0, env_kwargs={"split": "test"})
    assert evaluate_policy(AlwaysFirst(), test, n_eval_episodes=4) == (96, 0)


def test_numpy_and_torch_scalars_are_actions():
    import torch

    env = gym.make(ID)
    for one in (
        1,
        True,
        np.True_,
        np.uint8(1),
        np.int64(1),
        np.array(1),
        torch.tensor(1),
        torch.tensor(True),
    ):
        env.reset(seed=np.int64(0))
        outcomes = [env.step(one) for _ in range(10)]
        assert [reward for _, reward, *_ in outcomes] == [info["target"] for *_, info in outcomes]
        assert env.clock.trials == 10
    envs = gym.make_vec(ID, 8)
    for ones in ([1] * 8, np.ones(8, bool), np.ones(8, np.uint64), torch.ones(8, dtype=torch.int32)):
        envs.reset(seed=0)
        _, rewards, _, _, info = envs.step(ones)
        assert np.array_equal(rewards, info["target"])


@pytest.mark.parametrize("env_id", [ID, "Trees-blocked-v0", "DelayedAlternation-interleaved-v0"])
@pytest.mark.parametrize("make", [gym.make, lambda env_id, **options: gym.make_vec(env_id, 2, **options)])
def test_writing_to_an_observation_changes_no_later_one(env_id, make):
    clean, spoiled = make(env_id, split="test"), make(env_id, split="test")
    action = np.zeros(clean.action_space.shape, int)
    for step in range(450):
        seed = None if step else 0
        shown = [(env.step(action) if step % 5 else env.reset(seed=seed))[0] for env in (clean, spoiled)]
        assert np.array_equal(*shown)
        shown[1][...] = 9


def test_a_kept_batch_is_never_overwritten():
    source = ctrl_envs.batches(ID, 1000, seed=0)
    kept = next(source)
    before = [field.copy() for field in kept]
    for _ in range(10):
        for field in next(source):
            field[...] = 0
    assert all(map(np.array_equal, kept, before, strict=True))
