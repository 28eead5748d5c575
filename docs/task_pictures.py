"""Draws a few trials of each task into docs/figures/: python docs/task_pictures.py"""

import textwrap
from pathlib import Path

import gymnasium as gym
import numpy as np

import ctrl_envs
from ctrl_lab.drawing import GREY, panels, style

STEPS = {"OneTwoAX": 12, "AXCPT": 12, "NBack": 12, "NestedAX": 12, "StoreIgnoreRecall": 9, "CueOnce": 7}


def picture(id, count):
    task = gym.make(id).unwrapped.task
    draws = [
        [part[:count] for part in next(ctrl_envs.batches(id, count, seed=seed))[:2]] for seed in range(20)
    ]
    seen, targets = max(
        draws, key=lambda draw: (len(set(draw[1])), len(np.unique(draw[0], axis=0)))
    )  # the most varied
    texts = [task.describe(one).replace(": ", ":\n").replace(", ", "\n").replace("  ", "\n") for one in seen]
    texts = ["\n".join(textwrap.fill(line, 100 // count) for line in text.split("\n")) for text in texts]
    figure, [[axes]] = panels(1, 1, 0.62 + 0.14 * max(text.count("\n") + 1 for text in texts))
    for step, (text, target) in enumerate(zip(texts, targets, strict=True)):
        axes.bar(step, 1, 0.92, color="#EDEFF2")
        axes.text(step, 0.5, text.strip("."), ha="center", va="center", fontsize=7.5 if len(text) > 2 else 11)
        answer = "unscored" if target < 0 else textwrap.fill(task.actions[target], 100 // count)
        colour = GREY if target < 0 else "black"
        axes.annotate(
            answer,
            (step, 0),
            (0, -4),
            textcoords="offset points",
            ha="center",
            va="top",
            color=colour,
            fontsize=7,
        )
    axes.set(
        xlim=(-0.5, count - 0.5), ylim=(0, 1), xticks=[], yticks=[0.5], yticklabels=["Shown"], frame_on=False
    )
    axes.annotate("Correct", (-0.5, 0), (-4, -4), textcoords="offset points", ha="right", va="top")
    axes.tick_params(length=0)
    return figure


if __name__ == "__main__":
    of_task = {
        gym.spec(id).kwargs["task"]: id for id in ctrl_envs.ids() if "interleaved" in id or "cueonce" in id
    }
    with style():
        for name, id in of_task.items():
            picture(id, STEPS.get(name, 6)).savefig(
                Path(__file__).with_name("figures") / f"task-{name}.png", dpi=130
            )
