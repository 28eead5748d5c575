"""A task in the terminal, for a person to try."""

from typing import Any

from ctrl_envs import UNSCORED, TaskEnv
from ctrl_envs.checks import MAX_TRIALS, matching, whole_number
from ctrl_envs.paradigm import Paradigm


def play(title: str, paradigm: Paradigm, seed: Any, trials: Any) -> None:
    task, game = paradigm.task, TaskEnv(paradigm.task, paradigm.curriculum)
    trials, (observation, _) = whole_number(trials or MAX_TRIALS, "trials"), game.reset(seed=seed)
    keys = {str(action): action for action in range(len(task.actions))}
    keys |= {label: action for action, label in enumerate(task.actions) if label not in keys}
    print(f"{title}. Find the rule from the feedback. A dot is a blank screen.")
    print(
        "Type "
        + ", ".join(f"{action} for {label}" for action, label in enumerate(task.actions))
        + ", or q to stop."
    )
    done = right = 0
    while done < trials:
        stimulus, scored = task.describe(observation), game.sync().shows_trial()
        action = _ask(stimulus, keys) if scored else _watch(stimulus)
        if action is None:
            break
        observation, reward, _, truncated, info = game.step(action)
        if scored:
            done, right = done + 1, right + (action == info["true_target"])
        if info["target"] != UNSCORED:
            print("  correct" if reward else f"  wrong: {task.actions[info['target']]}")
        if truncated:
            observation, _ = game.reset()
    print(f"\n{right} of {done} correct.")


def _watch(stimulus: str) -> int:
    print(stimulus)
    return 0


def _ask(stimulus: str, keys: dict[str, int]) -> int | None:
    while True:
        try:
            typed = input(f"{stimulus}  > ")
        except EOFError, KeyboardInterrupt:
            return None
        if key := matching(typed, keys):
            return keys[key]
        if matching(typed, ["q", "quit"]):
            return None
        print(f"  Valid choices: {', '.join(keys)}, q.")
