"""The settings of `basal-ganglia`: its departures from the published model, and that model's constants.

The constants' values are from Schroll, Vitay & Hamker (2012). Symbols and equation numbers are those of
Hamker (2012), as in `equations.py`. Times are in milliseconds.
"""

from typing import Annotated, Any, NamedTuple, Self

from pydantic import BeforeValidator, Field, model_validator

from agents.settings import Settings
from ctrl_envs.checks import one_of

TimeConstant = Annotated[float, Field(ge=1, le=10**6)]  # below 1 ms, an Euler step overshoots
Level = Annotated[float, Field(ge=0, le=10)]  # on the scale of a firing rate
Factor = Annotated[float, Field(ge=0, le=100)]


class Pathways(NamedTuple):
    """The pathways that can be lesioned. Each is true while it is intact."""

    direct: bool = True
    subthalamic: bool = True
    external_pallidum: bool = True
    thalamus_cortex: bool = True
    prefrontal_motor: bool = True
    recruitment: bool = True


def _pathways(given: Any) -> tuple[str, ...]:
    """One name, several joined by commas, or a list."""
    names = given if isinstance(given, list | tuple) else filter(None, str(given).split(","))
    return tuple(sorted({one_of(name, Pathways._fields, "pathway") for name in names}))


class BasalGangliaSettings(Settings):
    loops: int = Field(2, ge=1, le=64)
    """The number of prefrontal loops. Those past the published two are recruited only if errors persist."""
    lesions: Annotated[tuple[str, ...], BeforeValidator(_pathways)] = ()
    """Any of direct, subthalamic, external_pallidum, thalamus_cortex, prefrontal_motor and recruitment."""
    baseline_dopamine: bool = False
    """Hold every dopamine cell at its baseline, so that reward teaches nothing."""

    # Departures from the published model.
    rectify_thalamus: bool = True
    """Whether only thalamic cells above the mean change their synapses on cortex. Published: false."""
    reward_decay: float = Field(0.0, ge=0, le=1)
    """The share of the reward signal that fades each millisecond. Published: 0.001."""
    dopamine_gain: Factor = 2.0
    """A factor on f(DA) for synapses on the striatum, pallidum and subthalamic nucleus. Published: 1."""
    gating_gain: Factor = 1.5
    """A further factor for the synapses from striatum to pallidum in prefrontal loops. Published: 1."""
    lateral_limit: float = Field(4.0, gt=0, le=1000)
    """The largest lateral weight in a prefrontal pallidum. Published: no limit, which 1000 amounts to."""
    corticothalamic_limit: float = Field(0.25, gt=0, le=1000)
    """The largest weight from prefrontal cortex to thalamus. Published: no limit, which 1000 amounts to."""
    bound_input: bool = True
    """Whether weights from input to prefrontal cortex stop at 100, short of overflow. Published: false."""
    motor_lateral: Factor = 1.5
    """The fixed lateral weight in the motor pallidum. Published: 1."""
    motor_dip: Factor = 7.0
    """φ of the motor loop's synapses from striatum to pallidum: what a dip counts for. Published: 10."""
    motor_reference: float = Field(0.4, ge=0, le=1)
    """The least that the motor pallidum's mean rate counts as when it learns. Published: 0."""
    input_tau: float = Field(5.0, ge=1, le=1000)
    """The input layer's time constant in ms. Published: 1, so that it copies the stimulus."""
    initial_inhibition: Factor = 1.0
    """A factor on the initial weights from striatum to pallidum. Published: in effect 0."""
    pause: int = Field(0, ge=0, le=10**6)
    """Milliseconds of rest after an outcome that came in a delay. Published: 400 in shaping, otherwise 0."""

    # Sizes and initial weights.
    prefrontal_striatum_size: int = Field(25, ge=1, le=1000)
    """The number of cells in each prefrontal loop's striatum."""
    motor_striatum_size: int = Field(49, ge=1, le=1000)
    """The number of cells in the motor loop's striatum."""
    initial_weight_low: Level = 0.05
    """The lower end of the range from which initial weights are drawn."""
    initial_weight_high: Level = 0.1
    """The upper end of that range, and the initial weight from input to prefrontal cortex."""

    # Cells.
    cortex_tau: TimeConstant = 5.0
    """τ of equation 1 in prefrontal and motor cortex: the membrane's time constant."""
    cortex_noise: Level = 0.05
    """The largest ε of equation 1 in cortex. Noise is uniform between plus and minus this."""
    cortex_knee: Level = 0.7
    """The potential above which the cortical transfer function levels off."""
    striatum_tau: TimeConstant = 10.0
    """τ of equation 1 in the striatum."""
    striatum_baseline: Level = 0.3
    """M of equation 1 in the striatum: the potential without input."""
    striatum_noise: Level = 0.1
    """The largest ε of equation 1 in the striatum."""
    subthalamic_tau: TimeConstant = 10.0
    """τ of equation 1 in the subthalamic nucleus."""
    subthalamic_noise: Level = 0.01
    """The largest ε of equation 1 in the subthalamic nucleus."""
    subthalamic_knee: Level = 1.0
    """The potential above which the subthalamic transfer function levels off."""
    external_pallidum_tau: TimeConstant = 50.0
    """τ of equation 1 in the external pallidum."""
    external_pallidum_noise: Level = 0.1
    """The largest ε of equation 1 in the external pallidum."""
    pallidum_tau: TimeConstant = 10.0
    """τ of equation 1 in the internal pallidum."""
    pallidum_baseline: Level = 0.8
    """M of equation 1 in the internal pallidum."""
    pallidum_noise: Level = 0.75
    """The largest ε of equation 1 in the internal pallidum."""
    pallidum_knee: Level = 1.0
    """The potential above which the internal pallidum's transfer function levels off. It is not printed."""
    thalamus_tau: TimeConstant = 5.0
    """τ of equation 1 in the thalamus."""
    thalamus_baseline: Level = 0.7
    """M of equation 1 in the thalamus."""
    thalamus_noise: Level = 0.1
    """The largest ε of equation 1 in the thalamus."""
    dopamine_tau: TimeConstant = 10.0
    """τ of equation 1 in the dopamine cells."""
    tonic_dopamine: Level = 0.5
    """M of equation 1 in the dopamine cells, and the level at which f(DA) of equation 6 is 0."""
    full_reward: Level = 0.5
    """What a reward of 1 adds to the input of the dopamine cells in equation 1."""
    recruitment_threshold: Level = 0.05
    """The second loop is recruited when the first loop's dopamine falls below this."""

    # Fixed connections.
    striatum_lateral: Factor = 0.3
    """w of equation 1 between two cells of a striatum, which inhibit each other."""
    subthalamic_excitation: Factor = 8.0
    """w of equation 1 from each subthalamic cell to each internal pallidal cell."""
    external_pallidum_inhibition: Factor = 8.0
    """w of equation 1 from each external to each internal pallidal cell, which it inhibits."""
    motor_feedback: Factor = 0.5
    """w of equation 1 from a cell of the motor cortex to its thalamic cell."""
    lateral_threshold: Level = 0.8
    """In equation 1, an internal pallidal cell excites the others by how far its rate is below this."""

    # Homeostatic scaling.
    scaling_tau: TimeConstant = 20.0
    """τ of equation 3, outside the pallidum."""
    pallidum_scaling_tau: TimeConstant = 2.0
    """τ of equation 3 in the internal pallidum."""
    scaling_gain: Factor = 10.0
    """K of equation 3 in cortex, striatum and thalamus. Elsewhere it is 1."""
    cortex_ceiling: Level = 1.0
    """vmax of equation 3 in prefrontal cortex: the rate above which a cell's weights decay."""
    striatum_ceiling: Level = 1.0
    """vmax of equation 3 in the striatum."""
    subthalamic_ceiling: Level = 1.0
    """vmax of equation 3 in the subthalamic nucleus."""
    thalamus_ceiling: Level = 0.8
    """vmax of equation 3 in the prefrontal thalamus."""
    pallidum_ceiling: Level = 1.0
    """vmax of equation 3 for the lateral weights of a prefrontal pallidum."""
    pallidum_depth: Level = 1.0
    """vmax of equation 3 from striatum to pallidum, where v is how far the potential is below 0."""

    # Learning without dopamine, in the prefrontal loops.
    input_learning_tau: TimeConstant = 800.0
    """η of equation 2 from input to cortex: the time constant of learning."""
    thalamocortical_learning_tau: TimeConstant = 450.0
    """η of equation 2 from thalamus to cortex."""
    thalamocortical_threshold: Level = 0.25
    """What is subtracted from v - v̄ in equation 2 from thalamus to cortex."""
    corticothalamic_learning_tau: TimeConstant = 700.0
    """η of equation 2 from cortex to thalamus."""
    corticothalamic_threshold: Level = 0.1
    """What is subtracted from v - v̄ in equation 2 from cortex to thalamus."""
    lateral_learning_tau: TimeConstant = 100.0
    """η of equation 2 for the lateral weights of the pallidum."""
    lateral_decay: Factor = 0.06
    """A factor on α in equation 2 for the lateral weights of the pallidum."""

    # Learning with dopamine.
    striatum_learning_tau: TimeConstant = 250.0
    """η of equation 6 for synapses on the striatum."""
    striatum_trace_tau: TimeConstant = 500.0
    """η of equation 5 for synapses on the striatum, while calcium declines."""
    prefrontal_striatum_threshold: Level = 0.4
    """What is subtracted from u - ū in equation 4 for synapses on a prefrontal striatum."""
    motor_striatum_threshold: Level = 0.55
    """What is subtracted from u - ū in equation 4 for synapses on the motor striatum."""
    prefrontal_striatum_dip: Factor = 0.1
    """What a dip counts for in f(DA) of equation 6 (φ), for synapses on a prefrontal striatum."""
    motor_striatum_dip: Factor = 0.5
    """φ in equation 6 for synapses on the motor striatum."""
    pallidum_learning_tau: TimeConstant = 500.0
    """η of equation 6 from striatum to pallidum."""
    pallidum_trace_tau: TimeConstant = 250.0
    """η of equation 5 from striatum to pallidum, while calcium declines."""
    silence_slope: Factor = 2.0
    """The slope of the sigmoid of v̄ - v that is the pallidum's factor in equation 4."""
    silence_threshold: float = Field(0.6, ge=0, le=1)
    """What is subtracted from that sigmoid in equation 4."""
    gating_dip: Factor = 0.2
    """φ in equation 6 from striatum to pallidum in prefrontal loops. The motor loop has `motor_dip`."""
    gating_decay: Factor = 1.0
    """A factor on α in equation 6 from striatum to pallidum in prefrontal loops."""
    motor_decay: Factor = 0.03
    """A factor on α in equation 6 from striatum to pallidum in the motor loop."""
    subthalamic_learning_tau: TimeConstant = 250.0
    """η of equation 6 from cortex to the subthalamic nucleus."""
    subthalamic_trace_tau: TimeConstant = 500.0
    """η of equation 5 from cortex to the subthalamic nucleus, while calcium declines."""
    subthalamic_dip: Factor = 0.2
    """φ in equation 6 from cortex to the subthalamic nucleus."""
    prediction_learning_tau: TimeConstant = 10_000.0
    """η of equation 6 from striatum to the dopamine cell, which learns to predict reward."""
    prediction_dip: Factor = 5.0
    """φ in equation 6 from striatum to the dopamine cell."""

    @model_validator(mode="after")
    def _ordered_range(self) -> Self:
        if self.initial_weight_low > self.initial_weight_high:
            raise ValueError("initial_weight_low must not be above initial_weight_high")
        return self


AS_PRINTED: dict[str, Any] = {
    "rectify_thalamus": False,
    "reward_decay": 0.001,
    "dopamine_gain": 1.0,
    "gating_gain": 1.0,
    "lateral_limit": 1000.0,
    "corticothalamic_limit": 1000.0,
    "bound_input": False,
    "motor_lateral": 1.0,
    "motor_dip": 10.0,
    "motor_reference": 0.0,
    "input_tau": 1.0,
    "initial_inhibition": 0.0,
}
"""The published value of each setting that departs from it on every task."""
