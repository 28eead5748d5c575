"""The built-in tasks, one a file."""

from ctrl_envs.task import Task
from ctrl_envs.tasks.ax_cpt import AXCPT
from ctrl_envs.tasks.card_sorting import CardSorting
from ctrl_envs.tasks.conditional_delayed_response import ConditionalDelayedResponse
from ctrl_envs.tasks.cue_once import CueOnce
from ctrl_envs.tasks.delayed_alternation import DelayedAlternation
from ctrl_envs.tasks.delayed_response import DelayedResponse
from ctrl_envs.tasks.n_back import NBack
from ctrl_envs.tasks.nested_ax import NestedAX
from ctrl_envs.tasks.one_two_ax import OneTwoAX
from ctrl_envs.tasks.set_size import SetSize
from ctrl_envs.tasks.social_hierarchy import SocialHierarchy
from ctrl_envs.tasks.store_ignore_recall import StoreIgnoreRecall
from ctrl_envs.tasks.stroop import Stroop
from ctrl_envs.tasks.trees import Trees

TASKS: dict[str, type[Task]] = {
    task.__name__: task
    for task in (
        SocialHierarchy,
        OneTwoAX,
        DelayedResponse,
        ConditionalDelayedResponse,
        DelayedAlternation,
        CueOnce,
        Trees,
        AXCPT,
        StoreIgnoreRecall,
        NBack,
        NestedAX,
        Stroop,
        CardSorting,
        SetSize,
    )
}
