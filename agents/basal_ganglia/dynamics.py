"""One millisecond of the circuit: who drives whom, and which rule each projection learns by.

Throughout, `i` counts the cells of a target layer and `j` those of a source layer. `p` holds the settings.

A loop over a layer's cells belongs in a function that takes a `Layer`. The compiler does not know the size
there, so it vectorises the loop. It would unroll a short loop of known size, which is much slower.
"""

import numpy as np
from numba.extending import register_jitable

from agents.basal_ganglia.anatomy import Layer, Record, Slices, slices
from agents.basal_ganglia.equations import (
    ONE,
    OPTIONS,
    UNLIMITED,
    ZERO,
    at_least,
    calcium_trace,
    clip,
    dopamine_factor,
    dopamine_weight,
    firing_rate,
    hebbian_weight,
    homeostatic_scaling,
    logistic,
    membrane_potential,
    next_random,
    positive,
    single,
    uniform_noise,
    weight_decay,
)
from agents.basal_ganglia.settings import BasalGangliaSettings as Settings
from agents.basal_ganglia.settings import Pathways

PUBLISHED_LOOPS = 2  # any further ones are spare
INPUT_LIMIT = single(100)

inlined = register_jitable(forceinline=True, **OPTIONS)
"""As in `equations.py`, but with no entry point for Python. Those take a fifth of the compilation."""
compiled_slices = inlined(slices)


@inlined
def step(circuit: Record, p: Settings, intact: Pathways, reward: float, due: bool, learning: bool) -> None:
    """Advance by 1 ms. `reward` is R, and `due` is P: whether this is the time for a reward."""
    inputs = layer(circuit.input, slice(0, len(circuit.input.rate)))
    drive_motor(circuit, inputs, p, intact, reward, due)
    for index in range(len(circuit.prefrontal)):
        loop = circuit.prefrontal[index]
        drive_prefrontal(loop, inputs, p, intact, reward, due and circuit.recruited[index] > 0)
        fire(loop)
    fire(circuit.motor)
    fire(circuit.input)
    if learning:
        centre(inputs)
        for index in range(len(circuit.prefrontal)):
            learn_prefrontal(circuit.prefrontal[index], inputs, p)
        learn_motor(circuit, inputs, p)
        if intact.recruitment and dopamine_of(circuit.prefrontal[0]) < p.recruitment_threshold:
            circuit.recruited[:PUBLISHED_LOOPS] = 1


@inlined
def reaches_motor(circuit: Record, index: int) -> bool:
    """A spare loop is unheard until it is recruited, as its copy of the stimulus would drown the memories."""
    return index < PUBLISHED_LOOPS or circuit.recruited[index] > 0


@inlined
def slices_of(loop: Record) -> Slices:
    return compiled_slices(*loop.cortex_striatum.weight.shape)


@inlined
def layer(cells: Record, at: slice) -> Layer:
    return Layer(
        cells.drive[at],
        cells.potential[at],
        cells.rate[at],
        cells.deviation[at],
        cells.scaling[at],
        cells.lateral_scaling[at],
        cells.decay[at],
        cells.silence[at],
        cells.shortfall[at],
    )


@inlined
def layers_of(loop: Record) -> tuple[Layer, Layer, Layer, Layer]:
    """The four layers that form the loop."""
    at = slices_of(loop)
    return cortex_of(loop), layer(loop, at.striatum), layer(loop, at.pallidum), layer(loop, at.thalamus)


@inlined
def cortex_of(loop: Record) -> Layer:
    return layer(loop, slices_of(loop).cortex)


@inlined
def dopamine_of(loop: Record) -> float:
    return loop.rate[slices_of(loop).dopamine][0]


# Σ w u of equation 1, from the rates of the millisecond before.


@inlined
def drive_prefrontal(
    loop: Record, inputs: Layer, p: Settings, intact: Pathways, reward: float, due: bool
) -> None:
    cortex, _, pallidum, thalamus = layers_of(loop)
    at = slices_of(loop)
    subthalamic, external = layer(loop, at.subthalamic), layer(loop, at.external_pallidum)
    drive_basal_ganglia(loop, p, intact.direct, reward, due)
    transmit_paired(loop.input_cortex, inputs, cortex)
    transmit_paired(loop.cortex_subthalamic, cortex, subthalamic)
    transmit(loop.cortex_thalamus, cortex, thalamus)
    relay(-ONE, pallidum, thalamus)
    if intact.thalamus_cortex:
        transmit(loop.thalamus_cortex, thalamus, cortex)
    if intact.subthalamic:
        relay(ONE, subthalamic, external)
        spread(p.subthalamic_excitation, subthalamic, pallidum)
    if intact.external_pallidum:
        spread(-p.external_pallidum_inhibition, external, pallidum)


@inlined
def drive_motor(
    circuit: Record, inputs: Layer, p: Settings, intact: Pathways, reward: float, due: bool
) -> None:
    loop = circuit.motor
    cortex, striatum, pallidum, thalamus = layers_of(loop)
    drive_basal_ganglia(loop, p, True, reward, due)
    relay(ONE, thalamus, cortex)
    relay(p.motor_feedback, cortex, thalamus)
    relay(-ONE, pallidum, thalamus)
    transmit(loop.input_striatum, inputs, striatum)
    for index in range(len(circuit.prefrontal)):
        if intact.prefrontal_motor and reaches_motor(circuit, index):
            transmit(loop.prefrontal_striatum[index], cortex_of(circuit.prefrontal[index]), striatum)


@inlined
def drive_basal_ganglia(loop: Record, p: Settings, direct: bool, reward: float, due: bool) -> None:
    """Start all sums afresh, with the projections that are alike in every loop."""
    cortex, striatum, pallidum, _ = layers_of(loop)
    loop.drive[:] = ZERO
    transmit(loop.cortex_striatum, cortex, striatum)
    inhibit_others(p.striatum_lateral, striatum)
    if direct:
        transmit(loop.striatum_pallidum, striatum, pallidum)
    excite_others(loop.pallidum_pallidum, pallidum, p.lateral_threshold)
    if due:
        loop.drive[slices_of(loop).dopamine] = prediction_error(loop.striatum_dopamine, striatum, reward)


@inlined
def transmit(synapses: Record, source: Layer, target: Layer) -> None:
    add_product(synapses.weight, source.rate, target.drive)


@inlined
def add_product(weight: np.ndarray, rate: np.ndarray, drive: np.ndarray) -> None:
    """`drive += rate @ weight`. Starting a short row is most of its cost, so four go at once."""
    whole = len(rate) - len(rate) % 4
    for j in range(0, whole, 4):
        a, b, c, d = rate[j], rate[j + 1], rate[j + 2], rate[j + 3]
        for i in range(len(drive)):
            total = drive[i] + weight[j, i] * a + weight[j + 1, i] * b
            drive[i] = total + weight[j + 2, i] * c + weight[j + 3, i] * d
    for j in range(whole, len(rate)):
        a = rate[j]
        for i in range(len(drive)):
            drive[i] += weight[j, i] * a


@inlined
def transmit_paired(synapses: Record, source: Layer, target: Layer) -> None:
    """A learned weight from each cell to its partner."""
    for i in range(len(target.rate)):
        target.drive[i] += synapses.weight[i] * source.rate[i]


@inlined
def relay(weight: float, source: Layer, target: Layer) -> None:
    """A fixed weight from each cell to its partner."""
    for i in range(len(target.rate)):
        target.drive[i] += weight * source.rate[i]


@inlined
def spread(weight: float, source: Layer, target: Layer) -> None:
    """A fixed weight from every cell to every cell."""
    total = summed_rate(source)
    for i in range(len(target.rate)):
        target.drive[i] += weight * total


@inlined
def inhibit_others(weight: float, cells: Layer) -> None:
    total = summed_rate(cells)
    for i in range(len(cells.rate)):
        cells.drive[i] -= weight * (total - cells.rate[i])


@inlined
def excite_others(synapses: Record, pallidum: Layer, threshold: float) -> None:
    """A pallidal cell that falls silent keeps the others active."""
    for j in range(len(pallidum.rate)):
        pallidum.shortfall[j] = positive(threshold - pallidum.rate[j])
    add_product(synapses.weight, pallidum.shortfall, pallidum.drive)


@inlined
def prediction_error(synapses: Record, striatum: Layer, reward: float) -> float:
    """The weights are negative, so this is the reward less the striatum's prediction of it."""
    for j in range(len(striatum.rate)):
        reward += synapses.weight[j] * striatum.rate[j]
    return reward


@inlined
def summed_rate(cells: Layer) -> float:
    total = ZERO
    for i in range(len(cells.rate)):
        total += cells.rate[i]
    return total


@inlined
def fire(cells: Record) -> None:
    """Equation 1 and the transfer function, for all the layers of a loop at once."""
    for i in range(len(cells.rate)):
        cells.random[i] = next_random(cells.random[i])
        noise = uniform_noise(cells.random[i], cells.noise[i])
        drive, baseline, tau = cells.drive[i], cells.baseline[i], cells.tau[i]
        cells.potential[i] = membrane_potential(cells.potential[i], drive, baseline, noise, tau)
        cells.rate[i] = firing_rate(cells.potential[i], cells.knee[i])


# Equations 2-6, from the new rates.


@inlined
def learn_prefrontal(loop: Record, inputs: Layer, p: Settings) -> None:
    cortex, striatum, pallidum, thalamus = layers_of(loop)
    subthalamic = layer(loop, slices_of(loop).subthalamic)
    scale(striatum, p.striatum_ceiling, p.scaling_gain, p.scaling_tau)
    scale(cortex, p.cortex_ceiling, p.scaling_gain, p.scaling_tau)
    scale(thalamus, p.thalamus_ceiling, p.scaling_gain, p.scaling_tau)
    scale(subthalamic, p.subthalamic_ceiling, ONE, p.scaling_tau)
    scale_pallidum(pallidum, p, p.gating_decay, ZERO)

    dopamine, threshold = teaching_signal(loop, p, p.prefrontal_striatum_dip), p.prefrontal_striatum_threshold
    learn_striatal_input(loop.cortex_striatum, cortex, striatum, p, dopamine, threshold)
    dopamine = p.gating_gain * teaching_signal(loop, p, p.gating_dip)
    learn_striatum_pallidum(loop.striatum_pallidum, striatum, pallidum, p, dopamine)
    learn_striatum_dopamine(loop.striatum_dopamine, striatum, p, dopamine_of(loop))
    dopamine = teaching_signal(loop, p, p.subthalamic_dip)
    learn_cortex_subthalamic(loop.cortex_subthalamic, cortex, subthalamic, p, dopamine)
    learn_input_cortex(loop.input_cortex, inputs, cortex, p)
    threshold, tau = p.thalamocortical_threshold, p.thalamocortical_learning_tau
    learn_thalamic(loop.thalamus_cortex, thalamus, cortex, p.rectify_thalamus, threshold, tau, UNLIMITED)
    threshold, tau = p.corticothalamic_threshold, p.corticothalamic_learning_tau
    learn_thalamic(loop.cortex_thalamus, cortex, thalamus, True, threshold, tau, p.corticothalamic_limit)
    learn_pallidum_pallidum(loop.pallidum_pallidum, pallidum, p)


@inlined
def learn_motor(circuit: Record, inputs: Layer, p: Settings) -> None:
    loop = circuit.motor
    cortex, striatum, pallidum, _ = layers_of(loop)
    centre(cortex)
    scale(striatum, p.striatum_ceiling, p.scaling_gain, p.scaling_tau)
    scale_pallidum(pallidum, p, p.motor_decay, p.motor_reference)

    dopamine, threshold = teaching_signal(loop, p, p.motor_striatum_dip), p.motor_striatum_threshold
    learn_striatal_input(loop.cortex_striatum, cortex, striatum, p, dopamine, threshold)
    learn_striatal_input(loop.input_striatum, inputs, striatum, p, dopamine, threshold)
    for index in range(len(circuit.prefrontal)):
        if reaches_motor(circuit, index):
            memory = cortex_of(circuit.prefrontal[index])
            learn_striatal_input(loop.prefrontal_striatum[index], memory, striatum, p, dopamine, threshold)
    dopamine = teaching_signal(loop, p, p.motor_dip)
    learn_striatum_pallidum(loop.striatum_pallidum, striatum, pallidum, p, dopamine)
    learn_striatum_dopamine(loop.striatum_dopamine, striatum, p, dopamine_of(loop))


@inlined
def teaching_signal(loop: Record, p: Settings, dip_weight: float) -> float:
    return p.dopamine_gain * dopamine_factor(dopamine_of(loop), p.tonic_dopamine, dip_weight)


@inlined
def centre(cells: Layer) -> None:
    mean = summed_rate(cells) / single(len(cells.rate))
    for i in range(len(cells.rate)):
        cells.deviation[i] = cells.rate[i] - mean


@inlined
def scale(cells: Layer, ceiling: float, gain: float, tau: float) -> None:
    """Equation 3, and the other terms that all synapses on a cell share."""
    centre(cells)
    for i in range(len(cells.rate)):
        cells.scaling[i] = homeostatic_scaling(cells.scaling[i], cells.rate[i], ceiling, gain, tau)
        cells.decay[i] = weight_decay(cells.scaling[i], cells.deviation[i])


@inlined
def scale_pallidum(cells: Layer, p: Settings, decay_gain: float, reference: float) -> None:
    """As `scale`, for cells that signal by falling silent."""
    centre(cells)
    for i in range(len(cells.rate)):
        depth, tau = -cells.potential[i], p.pallidum_scaling_tau
        cells.scaling[i] = homeostatic_scaling(cells.scaling[i], depth, p.pallidum_depth, ONE, tau)
        cells.decay[i] = decay_gain * weight_decay(cells.scaling[i], cells.deviation[i])
        # Without a reference, cells that are all silent look average, and errors silence them further.
        shortfall = at_least(-cells.deviation[i], reference - cells.rate[i])
        cells.silence[i] = logistic(p.silence_slope * shortfall) - p.silence_threshold


@inlined
def learn_striatal_input(
    synapses: Record, source: Layer, cells: Layer, p: Settings, dopamine: float, threshold: float
) -> None:
    weight, calcium, tau = synapses.weight, synapses.calcium, p.striatum_learning_tau
    for j in range(len(source.rate)):
        pre = source.deviation[j] - threshold
        for i in range(len(cells.rate)):
            post = positive(cells.deviation[i])
            calcium[j, i] = calcium_trace(calcium[j, i], pre, post, p.striatum_trace_tau)
            weight[j, i] = dopamine_weight(weight[j, i], dopamine, calcium[j, i], cells.decay[i], tau)


@inlined
def learn_striatum_pallidum(
    synapses: Record, striatum: Layer, cells: Layer, p: Settings, dopamine: float
) -> None:
    """The weights are inhibitory, so reward makes them more negative onto the cells that fell silent."""
    weight, calcium, tau = synapses.weight, synapses.calcium, p.pallidum_learning_tau
    for j in range(len(striatum.rate)):
        pre = positive(striatum.deviation[j])
        for i in range(len(cells.rate)):
            calcium[j, i] = calcium_trace(calcium[j, i], pre, cells.silence[i], p.pallidum_trace_tau)
            changed = dopamine_weight(weight[j, i], -dopamine, calcium[j, i], cells.decay[i], tau)
            weight[j, i] = clip(changed, -UNLIMITED, ZERO)


@inlined
def learn_striatum_dopamine(synapses: Record, striatum: Layer, p: Settings, level: float) -> None:
    """The reward prediction: inhibition grows until it cancels the reward."""
    dopamine = dopamine_factor(level, p.tonic_dopamine, p.prediction_dip)
    for j in range(len(striatum.rate)):
        pre = positive(striatum.deviation[j])
        changed = dopamine_weight(synapses.weight[j], -dopamine, pre, ZERO, p.prediction_learning_tau)
        synapses.weight[j] = clip(changed, -UNLIMITED, ZERO)


@inlined
def learn_cortex_subthalamic(
    synapses: Record, cortex: Layer, cells: Layer, p: Settings, dopamine: float
) -> None:
    weight, calcium, tau = synapses.weight, synapses.calcium, p.subthalamic_learning_tau
    for i in range(len(cells.rate)):
        pre, post = positive(cortex.deviation[i]), positive(cells.deviation[i])
        calcium[i] = calcium_trace(calcium[i], pre, post, p.subthalamic_trace_tau)
        weight[i] = positive(dopamine_weight(weight[i], dopamine, calcium[i], cells.decay[i], tau))


@inlined
def learn_input_cortex(synapses: Record, inputs: Layer, cells: Layer, p: Settings) -> None:
    """The published decay turns into growth while a cell holds a stimulus that is off, hence the limit."""
    limit = INPUT_LIMIT if p.bound_input else UNLIMITED
    for i in range(len(cells.rate)):
        pre, post = inputs.deviation[i], cells.deviation[i]
        decay = cells.scaling[i] * pre * post
        changed = hebbian_weight(synapses.weight[i], positive(pre), post, decay, p.input_learning_tau)
        synapses.weight[i] = clip(changed, ZERO, limit)


@inlined
def learn_thalamic(
    synapses: Record, source: Layer, cells: Layer, rectify: bool, threshold: float, tau: float, limit: float
) -> None:
    """Between cortex and thalamus, in either direction."""
    for j in range(len(source.rate)):
        pre = positive(source.deviation[j]) if rectify else source.deviation[j]
        for i in range(len(cells.rate)):
            post = cells.deviation[i] - threshold
            changed = hebbian_weight(synapses.weight[j, i], pre, post, cells.decay[i], tau)
            synapses.weight[j, i] = clip(changed, ZERO, limit)


@inlined
def learn_pallidum_pallidum(synapses: Record, cells: Layer, p: Settings) -> None:
    """Cells that fall silent together come to compete. This overwrites their `decay`, so it comes last."""
    scaling, tau = cells.lateral_scaling, p.pallidum_scaling_tau
    for i in range(len(cells.rate)):
        scaling[i] = homeostatic_scaling(scaling[i], cells.rate[i], p.pallidum_ceiling, ONE, tau)
        cells.decay[i] = p.lateral_decay * weight_decay(scaling[i], cells.deviation[i])
    for j in range(len(cells.rate)):
        pre = positive(-cells.deviation[j])
        for i in range(len(cells.rate)):
            post, decay = positive(-cells.deviation[i]), cells.decay[i]
            changed = hebbian_weight(synapses.weight[j, i], pre, post, decay, p.lateral_learning_tau)
            synapses.weight[j, i] = clip(changed, ZERO, p.lateral_limit)
        synapses.weight[j, j] = ZERO
