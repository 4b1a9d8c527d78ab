"""Lab 03: a right formula is not yet a right operator."""

from collections.abc import Callable

import numpy as np

from opkit.course import KernelExercise, Lab, Trial, case, rules
from opkit.course.exercises._dsl import SHAPES, from_compute

NOT_SINH: dict[str, Callable[..., np.ndarray]] = {
    "That is cosh x: the two exponentials are added.": np.cosh,
    "The result is twice sinh x: the halving is missing.": lambda x: 2 * np.sinh(x),
    "The sign is wrong: the subtraction is the wrong way round.": lambda x: -np.sinh(x),
}


def lost_precision(trial: Trial) -> str | None:
    """Where the errors lie tells which of the lab's three causes is at work."""
    x, actual, expected = (
        a[0].astype(float) for a in (trial.inputs, trial.outputs, trial.expected)
    )
    error = np.nan_to_num(
        np.abs(actual - expected) / np.maximum(np.abs(expected), 2**-8), nan=np.inf
    )
    worst = np.abs(x.flat[error.argmax()])
    if trial.inputs[0].dtype == np.float16 and worst > 11:
        return "An exponential overflowed float16 on the way, although sinh x itself fits."
    if "vconv" not in trial.kernel.instructions and trial.inputs[0].dtype == np.float16:
        return "Precision is lost: every step is rounded to float16, and near 0 the terms cancel."
    if "vrec" in trial.kernel.instructions and np.median(error * np.tanh(np.abs(x))) > 1e-5:
        return "Precision is lost: a reciprocal is still only the 8-bit estimate."
    return None


def branch_cause(trial: Trial) -> str | None:
    x, actual, expected = (
        a[0].astype(float) for a in (trial.inputs, trial.outputs, trial.expected)
    )
    worst = x.flat[np.argmax(np.abs(actual / expected - 1))]
    if "vsel" not in trial.kernel.instructions:
        return "One formula serves all x here, and neither is accurate everywhere."
    if abs(worst) < 0.05:
        return "Near 0 the exponentials still cancel: the series is not chosen there."
    if worst < -1:
        return "The series is used far below 0. Choose by the size of x, whatever its sign."
    return "The series is used where it is not accurate: it needs more terms, or a lower limit."


LAB = Lab(
    "03_sinh",
    "Sinh",
    goal="Debug on the CPU, and find and repair lost precision",
    exercises=[
        KernelExercise(
            "sinh_draft",
            "A first Sinh",
            takes="sinh_draft_compute",
            launch=from_compute,
            reference=np.sinh,
            cases=[case(shape, values=(1, 9)) for shape in SHAPES] + [case(50, values=(-9, -1))],
            tolerance=0.01,
            rules=[rules.uses("vexp", "vrec", why="Get e^-x as the reciprocal of e^x.")],
            lookalikes={
                **NOT_SINH,
                "That subtracts 1 / x. Take the reciprocal of e^x, not of x.": lambda x: (
                    (np.exp(x) - 1 / x) / 2
                ),
            },
            hint="Keep the result of `dsl.vexp` in a variable: you need it twice.",
        ),
        KernelExercise(
            "tanh_hunt",
            "Bug hunt in Tanh",
            takes="tanh_compute",
            launch=from_compute,
            reference=np.tanh,
            cases=[case(shape, dtype="float32", values=(0.2, 4)) for shape in SHAPES[:4]]
            + [case(150, dtype="float32", values=(-4, -0.2))],
            lookalikes={
                "More than one step is wrong: the result is 1 / tanh(x/2 + 1).": lambda x: (
                    1 / np.tanh(x / 2 + 1)
                ),
                "The exponent is still wrong.": lambda x: np.tanh(x / 2 + 1),
                "The exponent is right now, but the result is 1 / tanh x.": lambda x: (
                    1 / np.tanh(x)
                ),
            },
            partial=False,
            hint="Print each intermediate for x = 1, and compare it with what the formula gives. "
            "Repair the first that differs, then look again. Take the prints out for the "
            "check.",
        ),
        KernelExercise(
            "sinh",
            "Sinh to 0.1%",
            reference=np.sinh,
            cases=[
                case(24, values=(-1, 1), edges=(0, 0.01)),
                case((3, 343), values=(-0.02, 0.02)),
                case((2, 3, 40, 5), values=(-11, 11)),
                case(1500, values=(-11.7, 11.7), edges=(11.75, -11.75)),
                case(150_001, values=(-6, 6)),
            ],
            tolerance=0.001,
            lookalikes=NOT_SINH,
            diagnose=lost_precision,
            hint="Two things change: the dtype in which the steps are worked, and the way to get "
            "e^-x. The output must be float16 again.",
        ),
        KernelExercise(
            "sinh32",
            "Sinh in float32",
            takes="sinh32_compute",
            launch=from_compute,
            reference=np.sinh,
            cases=[
                case(24, dtype="float32", values=(-1e-3, 1e-3), edges=(0,)),
                case((3, 343), dtype="float32", values=(-20, 20)),
                case(5000, dtype="float32", values=(-1.5, 1.5)),
                case(20_001, dtype="float32", values=(-0.2, 0.2)),
            ],
            lookalikes=NOT_SINH,
            diagnose=branch_cause,
            hint="Compute both `near` and `far` for all of x. `dsl.vcmpsel` then picks between "
            "them, by comparing `dsl.vabs(x)` with a limit.",
        ),
    ],
)
