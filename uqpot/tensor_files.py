"""Models of both kinds are safetensors files of float arrays, with text beside them."""

import json
from collections.abc import Mapping
from typing import Any

import numpy as np
import safetensors.numpy
from pydantic import BaseModel, ValidationError

from uqpot.errors import InputError
from uqpot.files import PathLike

SPECTRAL_FORMAT = "uqpot-spectra"


def to_bytes(arrays: Mapping[str, Any], metadata: dict[str, str]) -> bytes:
    """Arrays of single precision stay so. All else becomes double."""
    tensors = {
        name: np.ascontiguousarray(values, "f4" if np.asarray(values).dtype == "f4" else "f8")
        for name, values in arrays.items()
    }
    header, data = _split(safetensors.numpy.save(tensors, metadata))
    # safetensors writes metadata in a random order; sorting makes equal models equal files.
    text = json.dumps(header, sort_keys=True, separators=(",", ":")).encode()
    text += b" " * (-len(text) % 8)
    return len(text).to_bytes(8, "little") + text + data


def from_bytes(content: bytes) -> tuple[dict[str, np.ndarray], dict[str, str]]:
    try:
        return safetensors.numpy.load(content), _split(content)[0]["__metadata__"] or {}
    except (safetensors.SafetensorError, ValueError, TypeError, KeyError, RecursionError) as error:
        raise InputError(f"it is damaged, or is not a model ({error})") from None


def checksum(content: bytes) -> str:
    """The sum of the arrays' 32-bit words."""
    return str(np.frombuffer(_split(content)[1], "<u4").sum(dtype=np.uint64))


def read_record(metadata: Mapping[str, str]) -> dict[str, Any]:
    try:
        return dict(json.loads(metadata["record"], parse_int=lambda text: int(np.int64(text))))
    except (ValueError, TypeError, KeyError, OverflowError, RecursionError) as error:
        raise InputError(f"its header is damaged ({error})") from None


def check_record(record: Mapping[str, Any], schema: type[BaseModel]) -> None:
    try:
        schema.model_validate_json(json.dumps(record), strict=True)
    except ValidationError as error:
        fault = error.errors()[0]
        place = ".".join(["record", *map(str, fault["loc"])])
        raise InputError(f"its header is damaged ({place}: {fault['msg']})") from None


def is_spectral(path: PathLike) -> bool:
    try:
        with safetensors.safe_open(path, "np") as file:
            return (file.metadata() or {}).get("format") == SPECTRAL_FORMAT
    except (OSError, safetensors.SafetensorError):
        return False  # Loading it as a potential then names the fault.


def _split(content: bytes) -> tuple[dict[str, Any], bytes]:
    end = 8 + int.from_bytes(content[:8], "little")
    return json.loads(content[8:end]), content[end:]
