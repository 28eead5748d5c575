"""Fitting one model to one person: first to their choices, and then to their choices with their times."""

import zlib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

from ctrl_lab.fitting.model import RACE, Model, own_settings
from ctrl_lab.fitting.optimise import Estimate, Nats, Values, best_estimate, nearest_estimate
from ctrl_lab.fitting.options import FitOptions
from ctrl_lab.fitting.people import Person
from ctrl_lab.fitting.race import Race, log_density

DIGITS = 6  # of what is stored for each trial


def _by_agent(
    model: Model, seeds: Sequence[int], person: Person, candidates: list[Values]
) -> Iterator[tuple[list[int], np.ndarray]]:
    """The places of the candidates that have the same agent and choice rule, and their probabilities."""
    places: dict[str, dict[tuple, list[int]]] = defaultdict(lambda: defaultdict(list))
    runs = {}
    for place, values in enumerate(candidates):
        runs[key := repr(own_settings(values))] = values
        places[key][values.get("lapse"), values.get("temperature")].append(place)
    logits = model.held_to(person, [(values, seed) for values in runs.values() for seed in seeds]).logits
    for own, rules in zip(np.split(logits, len(runs)), places.values(), strict=True):
        for alike in rules.values():
            yield alike, model.probabilities(own, candidates[alike[0]])


def choice_nats(model: Model, seeds: Sequence[int], person: Person, candidates: list[Values]) -> np.ndarray:
    """For each candidate and fitted choice."""
    chances = np.empty((len(candidates), person.fitted.sum()))
    for places, probabilities in _by_agent(model, seeds, person, candidates):
        chances[places] = probabilities[person.fitted, person.choices[person.fitted]]
    return _nats(chances)


def joint_nats(model: Model, seeds: Sequence[int], person: Person, candidates: list[Values]) -> np.ndarray:
    """For each candidate and fitted choice with a time."""
    rows = timed(person, person.fitted)
    nats, choices, times = np.empty((len(candidates), rows.sum())), person.choices[rows], person.times[rows]
    for places, probabilities in _by_agent(model, seeds, person, candidates):
        columns = {
            name: np.array([[candidates[at][name]] for at in places]) for name in RACE.keys() & candidates[0]
        }
        nats[places] = -log_density(Race.among(model.held | columns), probabilities[rows], choices, times)
    return nats


def timed(person: Person, rows: np.ndarray) -> np.ndarray:
    return rows & ~np.isnan(person.times)


def joint_estimate(model: Model, nats: Nats, of_choices: Values, effort: int) -> Estimate:
    """The race is fitted to the agent that best explains the choices, and then both are fitted together.

    The race has stray responses of its own, so a lapse rate is not fitted.
    """
    no_lapse = {"lapse": 0.0} if "lapse" in model.space else {}
    agent = of_choices | no_lapse
    race = best_estimate(model.race_space, lambda races: nats([agent | one for one in races]), effort)
    if space := {name: one for name, one in model.space.items() if name != "lapse"}:
        race = nearest_estimate(
            space | model.race_space, lambda both: nats([one | no_lapse for one in both]), agent | race.values
        )
    return race._replace(values=race.values | no_lapse)


def _nats(chances: np.ndarray) -> np.ndarray:
    return -np.log(np.maximum(chances, 1e-300))


def predictions(
    model: Model, seeds: Sequence[int], person: Person, values: Values
) -> tuple[np.ndarray, np.ndarray]:
    """Each action's probability on each row, and the prediction error, if the row has feedback.

    That is the agent's own if it notes one, and otherwise the reward less the probability of the choice.
    """
    led = model.finite(model.held_to(person, [(values, seed) for seed in seeds]))
    probabilities, endorsed = model.probabilities(led.logits, values), person.steps.targets[person.rows]
    plain = (person.choices == endorsed) - probabilities[np.arange(len(endorsed)), person.choices]
    errors = np.where(np.isnan(led.errors), plain, led.errors).mean(axis=0)
    return probabilities, np.where((endorsed >= 0) & (person.choices >= 0), errors, np.nan)


def fit_person(
    model: Model, seeds: Sequence[int], shared: Sequence[Estimate], options: FitOptions, person: Person
) -> dict[str, Any]:
    """All that is stored about the fit. `shared` has the estimates for all people, if there are such."""
    given, halves = (model, seeds, person), {"held_out": person.held_out, "fitted": person.fitted}
    found = list(shared) or [best_estimate(model.space, partial(choice_nats, *given), options.effort)]
    probabilities, errors = predictions(*given, found[0].values)
    each = _nats(probabilities[np.arange(len(errors)), person.choices])
    losses = {f"{half}_loss": each[rows].mean() for half, rows in halves.items()}
    if has_times := all(timed(person, rows).any() for rows in halves.values()):
        if not shared:
            found.append(joint_estimate(model, partial(joint_nats, *given), found[0].values, options.effort))
        race, chances = Race.among(model.held | found[1].values), predictions(*given, found[1].values)[0]
        for half, rows in halves.items():
            own = timed(person, rows)
            density = log_density(race, chances[own], person.choices[own], person.times[own])
            losses[f"{half}_joint_loss"] = -density.mean()
    found = found[: 1 + has_times]
    rng = np.random.default_rng([options.seed, zlib.crc32(person.name.encode())])
    runs = rng.integers(2**32, size=options.simulations).tolist()
    simulated = [model.simulate(person, found[-1].values, seed, has_times) for seed in runs]
    return {
        "estimates": found,
        "losses": losses,
        "probabilities": probabilities.round(DIGITS).tolist(),
        "prediction_errors": errors.round(DIGITS).tolist(),
        "simulated": [choices.tolist() for choices, _ in simulated],
        "times": [times.round(3).tolist() for _, times in simulated] if has_times else None,
    }
