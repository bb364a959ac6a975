"""The parts of a stored potential's record that programs rely on. It may hold more."""

from collections.abc import Mapping, Sequence
from typing import Annotated, Any

from pydantic import BaseModel, Field, PositiveFloat, PositiveInt

from uqpot.errors import InputError
from uqpot.tensor_files import check_record

_Figures = dict[str, dict[str, float | None]]  # by quantity, then by metric
_Limits = tuple[PositiveFloat, PositiveFloat]
_Tail = tuple[PositiveFloat, Annotated[float, Field(ge=0, le=1)]]


class _Source(BaseModel):
    units: str | None = None


class _Record(BaseModel):
    settings: _Source = _Source()
    imported: _Source = _Source()
    widest_cell: PositiveFloat | None = None


class _Tails(BaseModel):
    force_sigma: dict[str, _Tail]
    novelty: dict[str, _Tail]


class _Calibration(BaseModel):
    source: str
    scores: dict[str, list[float]]
    tails: _Tails | None = None  # in versions 1 and 2
    stress_scale: PositiveFloat | None = None
    limits: _Limits | None = None
    novelty_limits: _Limits | None = None
    held_out_doubt: float = 0


class _Validation(BaseModel):
    all: _Figures
    groups: dict[str, _Figures]
    elements: dict[str, _Figures]


class _WithUncertainty(_Record):
    method: str
    training_frames: Annotated[dict[str, PositiveInt], Field(min_length=1)]
    training_atoms: dict[str, PositiveInt] = {}
    calibration: _Calibration
    validation: _Validation


def check(record: Mapping[str, Any], elements: Sequence[str]) -> None:
    has_sigma = "method" in record or "calibration" in record
    check_record(record, _WithUncertainty if has_sigma else _Record)
    if not has_sigma:
        return
    calibration = record["calibration"]
    if tails := calibration.get("tails"):
        if any(tails[signal].keys() != set(elements) for signal in _Tails.model_fields):
            raise InputError("its header is damaged (its thresholds are for other elements)")
    elif not (calibration.get("limits") and calibration.get("novelty_limits")):
        raise InputError("its header is damaged (it has no thresholds)")
