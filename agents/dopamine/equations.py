"""The agent's equations, numbered as in docs/dopamine.md, and the order in which a step applies them."""

import math
from typing import Any

import numpy as np

from agents.compiling import compiled, equation
from agents.dopamine.network import FAST, PAIR, ROOT, SLOW, Activity, Circuit, Synapses, Terms


@equation
def logistic(drive: float) -> float:
    return 1 / (1 + math.exp(-drive))


@equation
def sense(stimulus: np.ndarray, fast_slot: np.ndarray, percept: np.ndarray) -> None:
    """Equation 1: blank = 1 - max |x|, and y = x + blank · f. In a delay, memory stands in for the screen."""
    blank = 1.0
    for channel in range(len(percept)):
        blank = min(blank, 1 - abs(stimulus[channel]))
    stimulus[-1] = max(blank, 0.0)
    for channel in range(len(percept)):
        percept[channel] = stimulus[channel] + stimulus[-1] * fast_slot[channel]


@equation
def gate(weights: np.ndarray, bias: float, stimulus: np.ndarray) -> tuple[float, float]:
    """Equation 2: g = (1 - blank) σ(b + w · x), and its slope g' in w · x. A blank leaves a slot as it is."""
    drive = bias
    for channel in range(len(weights)):
        drive += weights[channel] * stimulus[channel]
    opening = logistic(drive)
    g = (1 - stimulus[-1]) * opening
    return g, g * (1 - opening)


@equation
def store(slot: np.ndarray, source: np.ndarray, g: float, faintest: float) -> None:
    """Equation 3: m ← m + g (v - m), where the source v is the stimulus or the fast slot before this one."""
    for channel in range(len(slot)):
        held = slot[channel] + g * (source[channel] - slot[channel])
        slot[channel] = 0.0 if abs(held) < faintest else held


@equation
def place_traces(traces: np.ndarray, traced: np.ndarray, slot: np.ndarray, source: np.ndarray) -> None:
    """With more channels than traces, a channel that comes in takes over the trace of the faintest one."""
    for channel in range(len(slot) if len(slot) > len(traced) else 0):
        if source[channel] != 0:
            place, least = -1, abs(source[channel])
            for other in range(len(traced)):
                if traced[other] == channel:
                    place = -1
                    break
                strength = abs(slot[traced[other]]) + abs(source[traced[other]])
                if strength < least:
                    place, least = other, strength
            if place >= 0:
                traced[place] = channel
                clear(traces[place])


@equation
def update_traces(
    traces: np.ndarray,
    traced: np.ndarray,
    slot: np.ndarray,
    source: np.ndarray,
    stimulus: np.ndarray,
    g: float,
    slope: float,
) -> None:
    """Equation 4: e_ij ← (1 - g) e_ij + g' (v_i - m_i) x_j, which is ∂m_i/∂w_j once equation 3 has run."""
    for place in range(len(traced)):
        held = traced[place]
        if slot[held] != 0 or source[held] != 0:
            kept = 1 - g if slot[held] != 0 else 0.0  # a trace ends with the memory that it is about
            change = slope * (source[held] - slot[held])
            for channel in range(len(slot)):
                traces[place, channel] = kept * traces[place, channel] + change * stimulus[channel]


@equation
def attend(values: np.ndarray, attended: np.ndarray) -> int:
    """Lists the channels that are not zero, strongest first and as many as fit. Returns their number."""
    count = 0
    for channel in range(len(values)):
        if values[channel] != 0:
            place = count
            while place > 0 and abs(values[attended[place - 1]]) < abs(values[channel]):
                if place < len(attended):
                    attended[place] = attended[place - 1]
                place -= 1
            if place < len(attended):
                attended[place], count = channel, min(count + 1, len(attended))
    return count


@equation
def slots_in_use(parameters: Any, synapses: Synapses) -> int:
    """Equation 5: two slots, and two more each time that Σ δ² has grown by `patience`."""
    count = 2
    while count < parameters.slots and synapses.frustration[0] >= count // 2 * parameters.patience:
        count += 2
    return min(count, parameters.slots)


@equation
def credence(parameters: Any, recent_errors: float, surprise: float) -> float:
    """Equation 15: p = L / (L + doubt), where L = 1 - |r - σ(z)| is how likely the outcome was.

    This is Bayes's rule for feedback that lies at times: after lasting errors, a surprise teaches less.
    """
    doubt = parameters.most_doubt * recent_errors**4 / (recent_errors**4 + parameters.tolerance**4)
    likelihood = 1 - abs(surprise)
    return likelihood / (likelihood + doubt) if doubt > 0 else 1.0


@equation
def slot_weight(parameters: Any, slot: int, energy: float) -> float:
    """Equation 13: how much more plastic a term is for including this slot. `energy` is Σ x²."""
    if slot == SLOW:
        return 1 / parameters.without_slow
    spare = parameters.without_spare_slow if slot % 2 == SLOW else parameters.without_spare_fast
    return 1 / (parameters.without_fast if slot == FAST else spare) / max(energy, 1.0) ** parameters.crowding


@equation
def first_cell(channel: int, channels: int, cells: int) -> int:
    """A term's channels are the digits of its number. Its cell is that number modulo the count of cells."""
    return (channels**2 + channel) % cells


@equation
def next_cell(parent: int, shift: int, cells: int) -> int:
    """The cell of a term that has one more channel, whose digit adds `shift`. It spares a division."""
    return parent + shift - cells if parent + shift >= cells else parent + shift


@equation
def conjoin(parameters: Any, synapses: Synapses, activity: Activity, terms: Terms, weakest: float) -> bool:
    """Equation 5: lists each product of a channel of the stimulus with at most one channel of each slot.

    Returns whether there was room for all that are stronger than `weakest` times the stimulus's Σ x².
    """
    attended, channels, cells = activity.attended, len(activity.percept), len(synapses.weights)
    count, energy = attend(activity.stimulus, attended), 0.0
    for term in range(count):
        shown, without_memory = attended[term], parameters.without_slow * parameters.without_fast
        terms.cell[term], terms.parent[term] = first_cell(shown, channels, cells), ROOT
        terms.activity[term] = activity.stimulus[shown]
        terms.plasticity[term] = without_memory * activity.stimulus[shown] * activity.associability[shown]
        energy += activity.stimulus[shown] ** 2
    digit, most = 1, count + parameters.terms
    for slot in range(slots_in_use(parameters, synapses)):
        digit, parents, weight = digit * (channels + 1) % cells, count, slot_weight(parameters, slot, energy)
        for held in attended[: attend(activity.slots[slot], attended)]:
            strength, shift = activity.slots[slot, held], (held + 1) * digit % cells
            gain, before = weight * strength * activity.associability[held], count
            for parent in range(parents):
                if abs(terms.activity[parent] * strength) > weakest * max(energy, 1.0):
                    if count == most:
                        return False
                    terms.cell[count] = next_cell(terms.cell[parent], shift, cells)
                    terms.activity[count] = terms.activity[parent] * strength
                    terms.plasticity[count] = terms.plasticity[parent] * gain
                    terms.parent[count], terms.slot[count], terms.channel[count] = parent, slot, held
                    count += 1
            if count == before:  # the rest are fainter still
                break
    terms.used[0] = count
    return True


@equation
def pair_cell(first: int, second: int, channels: int, cells: int) -> int:
    return (first * channels + second) % cells


@equation
def pair(parameters: Any, synapses: Synapses, activity: Activity, terms: Terms) -> None:
    """Equation 5: adds each product of two channels of the percept to the list."""
    percept, count, cells = activity.percept, terms.used[0], len(synapses.weights)
    attended = activity.attended[: attend(percept, activity.attended)]
    for first in attended:
        for second in attended:
            if second <= first:
                terms.cell[count], terms.parent[count] = pair_cell(first, second, len(percept), cells), PAIR
                terms.slot[count], terms.channel[count] = first, second
                terms.activity[count] = percept[first] * percept[second]
                together = parameters.together * activity.associability[second]
                gain = parameters.alone if second == first else together
                terms.plasticity[count] = terms.activity[count] * activity.associability[first] * gain
                count += 1
    terms.used[0] = count


@equation
def prefer(weights: np.ndarray, terms: Terms, preferences: np.ndarray) -> None:
    """Equation 6: u = Σ W h, over the terms h."""
    for action in range(len(preferences)):
        total = 0.0
        for term in range(terms.used[0]):
            total += terms.activity[term] * weights[terms.cell[term], action]
        if not math.isfinite(total):
            raise FloatingPointError("dopamine has diverged: an observation or a weight is NaN or infinite.")
        preferences[action] = total


@equation
def strongest(preferences: np.ndarray, excluded: int) -> int:
    """The first action of the highest preference, `excluded` aside."""
    best = 1 if excluded == 0 else 0
    for action in range(len(preferences)):
        if action != excluded and preferences[action] > preferences[best]:
            best = action
    return best


@equation
def draw(preferences: np.ndarray, temperature: float, uniform: float) -> int:
    """Equation 6: an action from softmax(u / T), given a random number in [0, 1). At T = 0, the best."""
    best = strongest(preferences, -1)
    if temperature == 0:
        return best
    total = 1.0
    for action in range(len(preferences)):
        if action != best:
            total += math.exp((preferences[action] - preferences[best]) / temperature)
    left = uniform * total - 1
    for action in range(len(preferences)):
        if action != best and left >= 0:
            left -= math.exp((preferences[action] - preferences[best]) / temperature)
            if left < 0:
                return action
    return best


@equation
def margin(preferences: np.ndarray, chosen: int, credit: np.ndarray) -> float:
    """Equation 7: z = u_a - log Σ exp u, summed over the other actions. Fills `credit` with c = ∂z/∂u."""
    rival = preferences[strongest(preferences, chosen)]
    total = 0.0
    for action in range(len(preferences)):
        credit[action] = 0.0 if action == chosen else math.exp(preferences[action] - rival)
        total += credit[action]
    for action in range(len(preferences)):
        credit[action] = 1.0 if action == chosen else -credit[action] / total
    return preferences[chosen] - rival - math.log(total)


@equation
def prediction_error(surprise: float, burst_gain: float, dip_gain: float) -> float:
    """Equation 8: δ is the surprise r - σ(z), times the gain for its sign."""
    return surprise * (burst_gain if surprise > 0 else dip_gain)


@equation
def feed_back(weights: np.ndarray, terms: Terms, activity: Activity) -> None:
    """Equation 9: b = ∂z/∂m, by reading the weights backward within the step."""
    for slot in range(len(activity.slots)):
        clear(activity.feedback[slot])
    for term in range(terms.used[0]):
        terms.worth[term] = 0.0
        for action in range(len(activity.credit)):
            terms.worth[term] += activity.credit[action] * weights[terms.cell[term], action]
    for term in range(terms.used[0] - 1, -1, -1):
        parent = terms.parent[term]
        if parent >= 0:
            slot, held = terms.slot[term], terms.channel[term]
            activity.feedback[slot, held] += terms.activity[parent] * terms.worth[term]
            terms.worth[parent] += activity.slots[slot, held] * terms.worth[term]
        elif parent == PAIR and activity.stimulus[-1] > 0:  # on a blank screen the percept is a memory
            first, second = terms.slot[term], terms.channel[term]
            share = activity.stimulus[-1] * terms.worth[term]
            feedback = activity.feedback[min(FAST, len(activity.slots) - 1)]
            feedback[first] += share * activity.percept[second]
            feedback[second] += share * activity.percept[first]


@equation
def accumulate(target: np.ndarray, source: np.ndarray, factor: float) -> None:
    for cell in range(len(target)):
        target[cell] += factor * source[cell]


@equation
def learn_gate(
    weights: np.ndarray, traces: np.ndarray, traced: np.ndarray, feedback: np.ndarray, step: float
) -> None:
    """Equation 10: Δw_j = η p δ Σ_i b_i e_ij, where `step` is η p δ."""
    for place in range(len(traced)):
        if feedback[traced[place]] != 0:
            accumulate(weights, traces[place], step * feedback[traced[place]])


@equation
def relax_gate(weights: np.ndarray, stimulus: np.ndarray, decay: float) -> None:
    """Equation 11: Δw_j = -λ (p δ)² |x_j| w_j, where `decay` is λ (p δ)². Errors loosen a saturated gate."""
    for channel in range(len(weights)):
        weights[channel] *= 1 - min(decay, 1.0) * min(abs(stimulus[channel]), 1.0)


@equation
def relax_values(weights: np.ndarray, terms: Terms, decay: float) -> None:
    """Equation 11: ΔW = -μ δ² |h| W, where `decay` is μ δ². Even a doubted error does this."""
    for term in range(terms.used[0]):
        for action in range(weights.shape[1]):
            weights[terms.cell[term], action] *= 1 - min(decay, 1.0) * min(abs(terms.activity[term]), 1.0)


@equation
def pay_for_gating(weights: np.ndarray, slot: np.ndarray, stimulus: np.ndarray, cost: float) -> None:
    """Equation 12: Δw_j = -η κ g' x_j (x_j - m_j), where `cost` is η κ g'. Admitting what is held is free."""
    for channel in range(len(weights)):
        weights[channel] -= cost * stimulus[channel] * (stimulus[channel] - slot[channel])


@equation
def learn_values(weights: np.ndarray, terms: Terms, credit: np.ndarray, step: float) -> None:
    """Equation 13: ΔW = `step` c h̃ / Σ h̃ h, where `step` is α p δ. Each preference moves by α p δ c."""
    total = 0.0
    for term in range(terms.used[0]):
        total += terms.plasticity[term] * terms.activity[term]
    for term in range(terms.used[0]):
        for action in range(len(credit)):
            weights[terms.cell[term], action] += step / total * terms.plasticity[term] * credit[action]


@equation
def weigh_channels(age: np.ndarray, novelty_steps: int, associability: np.ndarray) -> None:
    """Equation 14: a = (oldest age + N) / (age + N). The newer a channel, the more of an error it takes."""
    oldest = 0
    for channel in range(len(age)):
        oldest = max(oldest, age[channel])
    for channel in range(len(age)):
        associability[channel] = (oldest + novelty_steps) / (age[channel] + novelty_steps)


@equation
def habituate(parameters: Any, synapses: Synapses, stimulus: np.ndarray) -> None:
    """Equation 14: a channel that has been absent for N steps is new again, and opens the first slow gate."""
    age, absence = synapses.age, synapses.absence
    for channel in range(len(age)):
        absence[channel] = 0 if stimulus[channel] != 0 else absence[channel] + 1
        if age[channel] > 0 or stimulus[channel] != 0:
            age[channel] += 1
        if absence[channel] == parameters.novelty_steps:
            age[channel] = 0
            if parameters.gate_rate > 0:
                synapses.gate_weights[SLOW, channel] = parameters.novelty_weight


@equation
def update_slots(parameters: Any, synapses: Synapses, activity: Activity, speed: int, learning: bool) -> None:
    """Writes the slow or the fast slots, last first, so that a fast one hands on what it held."""
    stimulus = activity.stimulus
    for slot in range(slots_in_use(parameters, synapses) - 1, -1, -1):
        if slot % 2 == speed:
            weights, held = synapses.gate_weights[slot], activity.slots[slot]
            source = activity.slots[slot - 2] if speed == FAST and slot > FAST else stimulus
            slow_bias = parameters.slow_bias + slot // 2 * parameters.bias_step
            g, slope = gate(weights, slow_bias if speed == SLOW else parameters.fast_bias, stimulus)
            if learning:
                place_traces(activity.traces[slot], activity.traced[slot], held, source)
                update_traces(activity.traces[slot], activity.traced[slot], held, source, stimulus, g, slope)
                if slot == SLOW:
                    pay_for_gating(
                        weights, held, stimulus, parameters.gate_rate * parameters.gate_cost * slope
                    )
            store(held, source, g, parameters.faintest)
            activity.gates[slot] = g


@equation
def evaluate(parameters: Any, synapses: Synapses, activity: Activity, terms: Terms, learning: bool) -> None:
    """The first half of a step. Slow slots are written before the response, so a cue counts at once."""
    sense(activity.stimulus, activity.slots[min(FAST, parameters.slots - 1)], activity.percept)
    update_slots(parameters, synapses, activity, SLOW, learning)
    weakest = parameters.weakest
    while not conjoin(parameters, synapses, activity, terms, weakest):
        weakest *= 2
    pair(parameters, synapses, activity, terms)
    prefer(synapses.weights, terms, activity.preferences)


@equation
def learn(
    parameters: Any, synapses: Synapses, activity: Activity, terms: Terms, chosen: int, reward: float
) -> float:
    """Changes the value weights and the gate weights by one prediction error, which it returns."""
    surprise = reward - logistic(margin(activity.preferences, chosen, activity.credit))
    error = prediction_error(surprise, parameters.burst_gain, parameters.dip_gain)
    taught = error * credence(parameters, synapses.recent_errors[0], surprise)
    synapses.recent_errors[0] += error**2 - parameters.forgiveness * synapses.recent_errors[0]
    if abs(error) < parameters.slightest:
        return error
    feed_back(synapses.weights, terms, activity)
    relax_values(synapses.weights, terms, parameters.value_decay * error**2)
    learn_values(synapses.weights, terms, activity.credit, parameters.value_rate * taught)
    for slot in range(slots_in_use(parameters, synapses)):
        weights, step = synapses.gate_weights[slot], parameters.gate_rate * taught
        relax_gate(weights, activity.stimulus, parameters.gate_decay * taught**2)
        learn_gate(weights, activity.traces[slot], activity.traced[slot], activity.feedback[slot], step)
    synapses.frustration[0] += error**2
    return error


@compiled
def connect(parameters: Any, synapses: Synapses, activity: Activity, terms: Terms, rng: Any) -> Circuit:
    """Compiled, so that the circuit shares these arrays."""
    return Circuit(parameters, synapses, activity, terms, rng)  # type: ignore[no-untyped-call]


@compiled
def disturb(circuit: Circuit, learning: bool) -> None:
    """Equation 3: m ← (1 - decay) m + noise, between steps. What fades takes its trace with it."""
    parameters, activity = circuit.parameters, circuit.activity
    for slot in range(slots_in_use(parameters, circuit.synapses)):
        for channel in range(activity.slots.shape[1]):
            activity.slots[slot, channel] *= 1 - parameters.memory_decay
            if parameters.memory_noise:
                activity.slots[slot, channel] += parameters.memory_noise * circuit.rng.standard_normal()
        if learning and parameters.memory_decay:
            for trace in activity.traces[slot]:
                accumulate(trace, trace, -parameters.memory_decay)


@compiled
def respond(circuit: Circuit, uniform: float) -> int:
    """A step of training up to the response. The observation is already in `activity.stimulus`."""
    parameters, activity = circuit.parameters, circuit.activity
    weigh_channels(circuit.synapses.age, parameters.novelty_steps, activity.associability)
    if parameters.memory_decay or parameters.memory_noise:
        disturb(circuit, True)
    evaluate(parameters, circuit.synapses, activity, circuit.terms, True)
    return draw(activity.preferences, parameters.temperature, uniform)


@compiled
def conclude(circuit: Circuit, chosen: int, reward: float, scored: bool) -> float:
    """The rest of that step; returns δ. Fast slots are written last, so they offer earlier stimuli."""
    parameters, synapses, activity = circuit.parameters, circuit.synapses, circuit.activity
    error = learn(parameters, synapses, activity, circuit.terms, chosen, reward) if scored else 0.0
    update_slots(parameters, synapses, activity, FAST, True)
    habituate(parameters, synapses, activity.stimulus)
    return error


@compiled
def follow(circuit: Circuit, episodes: np.ndarray, slots: np.ndarray) -> np.ndarray:
    """The preferences on each step of each episode, without learning. It updates each episode's `slots`."""
    parameters, synapses, activity = circuit.parameters, circuit.synapses, circuit.activity
    preferences = np.empty((len(episodes), episodes.shape[1], len(activity.preferences)))
    for row in range(len(episodes)):
        for slot in range(len(activity.slots)):
            copy(activity.slots[slot], slots[row, slot])
        for step in range(episodes.shape[1]):
            copy(activity.stimulus, episodes[row, step])
            if parameters.memory_decay or parameters.memory_noise:
                disturb(circuit, False)
            evaluate(parameters, synapses, activity, circuit.terms, False)
            copy(preferences[row, step], activity.preferences)
            update_slots(parameters, synapses, activity, FAST, False)
        for slot in range(len(activity.slots)):
            copy(slots[row, slot], activity.slots[slot])
    return preferences


@equation
def clear(target: np.ndarray) -> None:
    for cell in range(len(target)):
        target[cell] = 0.0


@equation
def copy(target: np.ndarray, source: np.ndarray) -> None:
    """`target[: len(source)] = source`, which would take seconds to compile."""
    for cell in range(len(source)):
        target[cell] = source[cell]
