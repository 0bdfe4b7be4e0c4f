"""Work that nobody watches does not start once too much of the plan is used."""

from dataclasses import dataclass

from opencli_nb.agent.failures import reset_words
from opencli_nb.agent.plan_readings import Reading, name_of
from opencli_nb.agent.plan_use import overage_words
from opencli_nb.errors import OpencliError


@dataclass(frozen=True)
class Hold:
    reason: str
    until: float | None  # if the reset is known


def ceiling_from(ceiling: object, overage: object) -> float | None:
    """`Limits.ceiling`, from the two arguments that users give."""
    if not isinstance(overage, bool):
        raise OpencliError("`overage` is True to go on into paid extra usage, or else False.")
    if isinstance(ceiling, bool) or not isinstance(ceiling, int | float) or not 0 < ceiling <= 1:
        raise OpencliError(
            f"`ceiling` is a share of the plan's limit, such as 0.8 for 80 %, not {ceiling!r}."
        )
    if overage and ceiling < 1:
        raise OpencliError("`ceiling` stops the work before `overage` could begin. Give only one.")
    return None if overage else float(ceiling)


def hold_on(reading: Reading | None, ceiling: float, model: str) -> Hold | None:
    if reading is None:
        return None
    windows = reading.current_windows
    # A full window alone holds nothing back: a request is refused for free, or shows a new plan.
    over = {name: each for name, each in windows.items() if ceiling < 1 and each.used >= ceiling}
    if over:
        name, window = max(over.items(), key=lambda item: item[1].resets_at or 0)
        reason = (
            f"{window.used:.0%} of your plan's {name_of(name)} limit is used, and the ceiling is "
            f"{ceiling:.0%}.{reset_words(window.resets_at)} Wait for that, or raise `ceiling`."
        )
        return Hold(reason, window.resets_at)
    is_for_all_models = any(window.used >= 1 for window in windows.values())
    if reading.is_in_overage and (is_for_all_models or reading.model == model):
        words = [
            overage_words(reading),
            "More would be paid extra usage. `overage=True` allows that.",
        ]
        return Hold(" ".join(words).strip(), reading.resets_at)
    return None
