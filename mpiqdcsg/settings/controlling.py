"""From the settings to the controls that they ask for."""

from collections.abc import Callable
from typing import Any

from mpiqdcsg import codecs, controls
from mpiqdcsg.controls import Control
from mpiqdcsg.errors import InputError
from mpiqdcsg.plugins import imported
from mpiqdcsg.settings.declaration import Settings
from mpiqdcsg.settings.method import Method


def chosen_controls(settings: Settings, method: Method, save: Callable[..., str]) -> list[Control]:
    """Innermost first: each wraps the rounds of those before it, and hands them its gradients."""
    chosen: list[Control] = []
    if settings.budget:
        chosen.append(controls.Budget(settings.budget, settings.warm_up, settings.decay))
    if settings.local_steps > 1:
        chosen.append(controls.LocalSteps(settings.local_steps))
    if settings.momentum:
        chosen.append(controls.Momentum(settings.momentum))
    if settings.average_every:
        chosen.append(controls.GlobalAveraging(settings.average_every, averaging_codec(method)))
    if settings.gradient_bits:
        chosen.append(controls.QuantizedGradients(codecs.ALL["qsgd"], settings.gradient_bits))
    if settings.personalise:
        chosen.append(controls.Personalisation(settings.personalise, save))
    return chosen + _own(settings.controls)


def averaging_codec(method: Method) -> str:
    """A mean in few bits would undo the run's progress, but float32 is finer than any of them."""
    return "float64" if method.codec.name == "float64" else "float32"


def _own(given: Any) -> list[Control]:
    if isinstance(given, str):
        given = imported("--controls", given)
    listed = [] if given is None else list(given) if isinstance(given, list | tuple) else [given]
    for control in listed:
        if not isinstance(control, Control):
            raise InputError(
                "--controls must be a Control or a list of them, such as "
                f"[mpiqdcsg.controls.StepJitter(0.1)], not {control!r}"
            )
    return listed
