"""The parts of a stored potential's record that programs rely on. It may hold more."""

from collections.abc import Mapping, Sequence
from typing import Annotated, Any

from pydantic import BaseModel, Field, PositiveFloat, PositiveInt

from uqpot.errors import InputError
from uqpot.tensor_files import check_record

_Figures = dict[str, dict[str, float | None]]  # by quantity, then by metric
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
    tails: _Tails
    stress_scale: PositiveFloat | None = None
    limits: tuple[PositiveFloat, PositiveFloat] | None = None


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
    if has_sigma and any(
        record["calibration"]["tails"][k].keys() != set(elements) for k in _Tails.model_fields
    ):
        raise InputError("its header is damaged (its thresholds are for other elements)")
