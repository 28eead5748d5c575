"""The model's state: its cells and projections, their sizes and their initial values.

All of it is one numpy record, the circuit. Sizes are part of its dtype, so the compiler knows them.
The cells of a loop lie end to end, and a layer is a slice of them.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from agents.basal_ganglia.settings import BasalGangliaSettings

Record = Any
"""The circuit, a loop or a projection in compiled code, which reads its fields as attributes."""
Views = dict[str, dict[str, np.ndarray]]
"""The fields of each layer or projection, by a name such as `input` or `prefrontal.cortex_striatum`."""


class Layer(NamedTuple):
    """What changes in the cells of one layer."""

    drive: np.ndarray  # Σ w u
    potential: np.ndarray  # m
    rate: np.ndarray  # u or v
    deviation: np.ndarray  # the rate minus the layer's mean rate
    scaling: np.ndarray  # α
    lateral_scaling: np.ndarray  # the pallidum's second α
    decay: np.ndarray  # α (v - v̄)², for the rule being applied
    silence: np.ndarray  # the pallidum's factor in its calcium traces
    shortfall: np.ndarray  # how far a pallidal rate is below the lateral threshold


class Membrane(NamedTuple):
    """The constants of a cell."""

    tau: float
    baseline: float = 0.0
    noise: float = 0.0
    knee: float = np.inf


class Slices(NamedTuple):
    """Where each layer lies among the cells of its loop."""

    cortex: slice
    striatum: slice
    subthalamic: slice
    external_pallidum: slice
    pallidum: slice
    thalamus: slice
    dopamine: slice


def slices(width: int, striatum: int) -> Slices:
    """The cortex comes first. The hyperdirect pathway comes last, past the end of the motor loop."""
    end = 3 * width + striatum + 1
    return Slices(
        cortex=slice(0, width),
        pallidum=slice(width, 2 * width),
        thalamus=slice(2 * width, 3 * width),
        striatum=slice(3 * width, end - 1),
        dopamine=slice(end - 1, end),
        subthalamic=slice(end, end + width),
        external_pallidum=slice(end + width, end + 2 * width),
    )


def cell_fields(count: int) -> list[tuple]:
    """`random` is the state of each cell's noise generator."""
    numbers = [(name, np.float32, (count,)) for name in Layer._fields + Membrane._fields]
    return [("random", np.uint32, (count,)), *numbers]


def projection(*shape: int) -> np.dtype:
    """Synapses indexed [source cell, target cell], or by source cell alone if each has one target."""
    return np.dtype([("weight", np.float32, shape), ("calcium", np.float32, shape)])


def circuit_dtype(channels: int, actions: int, settings: BasalGangliaSettings) -> np.dtype:
    """Projections are named source_target."""

    def loop(width: int, striatum: int, last_layer: str) -> list[tuple]:
        return [
            *cell_fields(getattr(slices(width, striatum), last_layer).stop),
            ("striatum_dopamine", projection(striatum)),
            ("cortex_striatum", projection(width, striatum)),
            ("striatum_pallidum", projection(striatum, width)),
            ("pallidum_pallidum", projection(width, width)),
        ]

    prefrontal = [
        *loop(channels, settings.prefrontal_striatum_size, "external_pallidum"),
        ("input_cortex", projection(channels)),
        ("cortex_subthalamic", projection(channels)),
        ("cortex_thalamus", projection(channels, channels)),
        ("thalamus_cortex", projection(channels, channels)),
    ]
    motor = [
        *loop(actions, settings.motor_striatum_size, "dopamine"),
        ("input_striatum", projection(channels, settings.motor_striatum_size)),
        ("prefrontal_striatum", projection(channels, settings.motor_striatum_size), (settings.loops,)),
    ]
    return np.dtype(
        [
            ("input", cell_fields(channels)),
            ("prefrontal", prefrontal, (settings.loops,)),
            ("motor", motor),
            ("recruited", np.int32, (settings.loops,)),  # 1 once a loop's dopamine cell is free to move
        ]
    )


def layer_views(circuit: np.ndarray, *fields: str) -> Views:
    found = {"input": {field: circuit["input"][field] for field in fields}}
    for kind in "prefrontal", "motor":
        loop = circuit[kind]
        for name, at in slices(*loop["cortex_striatum"]["weight"].shape[-2:])._asdict().items():
            if loop["rate"][..., at].size:
                found[f"{kind}.{name}"] = {field: loop[field][..., at] for field in fields}
    return found


def projection_views(circuit: np.ndarray) -> Views:
    return {
        f"{kind}.{name}": {field: circuit[kind][name][field] for field in fields}
        for kind in ("prefrontal", "motor")
        for name in circuit[kind].dtype.names or ()
        if (fields := circuit[kind][name].dtype.names)
    }


def set_membranes(circuit: np.ndarray, p: BasalGangliaSettings) -> None:
    membranes = {
        "input": Membrane(p.input_tau),
        "cortex": Membrane(p.cortex_tau, noise=p.cortex_noise, knee=p.cortex_knee),
        "striatum": Membrane(p.striatum_tau, p.striatum_baseline, p.striatum_noise),
        "subthalamic": Membrane(p.subthalamic_tau, noise=p.subthalamic_noise, knee=p.subthalamic_knee),
        "external_pallidum": Membrane(p.external_pallidum_tau, noise=p.external_pallidum_noise),
        "pallidum": Membrane(p.pallidum_tau, p.pallidum_baseline, p.pallidum_noise, p.pallidum_knee),
        "thalamus": Membrane(p.thalamus_tau, p.thalamus_baseline, p.thalamus_noise),
        "dopamine": Membrane(p.dopamine_tau, p.tonic_dopamine),
    }
    for name, fields in layer_views(circuit, *Membrane._fields).items():
        for field, values in fields.items():
            values[:] = getattr(membranes[name.split(".")[-1]], field)


def initialise(circuit: np.ndarray, random: np.random.Generator, settings: BasalGangliaSettings) -> None:
    """Draw the weights and seed the noise. No weight depends on what its channel or action means."""
    prefrontal, motor = circuit["prefrontal"], circuit["motor"]
    uniform = partial(random.uniform, settings.initial_weight_low, settings.initial_weight_high)
    for synapses in motor["input_striatum"], *motor["prefrontal_striatum"], *prefrontal["pallidum_pallidum"]:
        fill(synapses["weight"], uniform)
    for name in "cortex_striatum", "cortex_subthalamic", "cortex_thalamus", "thalamus_cortex":
        for synapses in prefrontal[name]:
            fill(synapses["weight"], uniform)
    for synapses in *prefrontal["striatum_pallidum"], motor["cortex_striatum"], motor["striatum_pallidum"]:
        fill(synapses["weight"], uniform)
    prefrontal["input_cortex"]["weight"] = settings.initial_weight_high
    motor["pallidum_pallidum"]["weight"] = settings.motor_lateral
    for loop in *prefrontal, motor:
        loop["striatum_pallidum"]["weight"] *= -settings.initial_inhibition
        np.fill_diagonal(loop["pallidum_pallidum"]["weight"], 0)
    cells = layer_views(circuit, "random", "potential", "rate")
    # The input comes twice. Dropping its first, unused draw would give every seed other noise.
    for fields in cells["input"], *cells.values():
        for seeds in np.atleast_2d(fields["random"]):
            fill(seeds, partial(random.integers, 1, 2**32))
    for dopamine in cells["prefrontal.dopamine"], cells["motor.dopamine"]:
        dopamine["potential"][:] = dopamine["rate"][:] = settings.tonic_dopamine
    circuit["recruited"][0] = 1
    set_membranes(circuit, settings)


def fill(array: np.ndarray, draw: Callable[..., Any]) -> None:
    """Draw for 16 cells at a time. The order of draws decides which network a seed gives, so it must stay."""
    *sources, cells = array.shape
    array[:] = np.concatenate([draw((*sources, 16)) for _ in range(0, cells, 16)], axis=-1)[..., :cells]
