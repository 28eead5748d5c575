"""A step as text or as a picture."""

import numpy as np
lazy from PIL import Image, ImageDraw

from ctrl_envs.task import Task

RENDER_MODES = ["ansi", "rgb_array"]
WIDTH, HEIGHT, STRIP = 480, 160, 16


def render(task: Task, observation: np.ndarray, mode: str | None) -> str | np.ndarray | None:
    if mode is None:
        return None
    stimulus = task.describe(observation)
    choices = "    ".join(f"[{number}] {name}" for number, name in enumerate(task.actions))
    return f"{stimulus}\n{choices}\n" if mode == "ansi" else _picture(stimulus, choices, observation)


def _picture(stimulus: str, choices: str, observation: np.ndarray) -> np.ndarray:
    """The stimulus above the choices, and the raw channels in a strip along the bottom."""
    image = Image.new("RGB", (WIDTH, HEIGHT), "white")
    pen = ImageDraw.Draw(image)
    largest = 56 if len(stimulus) < 8 else 24  # symbols, or words
    for text, height, colour, size in ((stimulus, 55, "black", largest), (choices, 118, "dimgray", 18)):
        fitted = 0.94 * WIDTH * size / max(1, pen.textbbox((0, 0), text, font_size=size)[2])
        pen.text((WIDTH / 2, height), text, colour, anchor="mm", font_size=max(6, int(min(size, fitted))))
    strip = Image.fromarray((230 * (1 - observation[None])).astype(np.uint8))
    image.paste(strip.resize((WIDTH, STRIP), Image.Resampling.NEAREST), (0, HEIGHT - STRIP))
    return np.array(image)
