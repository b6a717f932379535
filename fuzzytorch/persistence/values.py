"""Settings, labels and sets as JSON. Only the types listed here can come back out of a file."""

import dataclasses
import math
from collections.abc import Mapping
from datetime import date, datetime, time
from decimal import Decimal
from typing import Any
from uuid import UUID

import numpy as np
import pandas as pd
import torch
from pandas.api.extensions import ExtensionArray

from fuzzytorch.edit import Costs
from fuzzytorch.fuzzy.sets import Categories, FuzzySet, Partition
from fuzzytorch.tables.schema import Column, Numbered, Schema

_RECORDS = {
    kind.__name__: kind for kind in (Categories, Column, FuzzySet, Numbered, Partition, Schema)
}


def to_json(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        items = value.astype(np.int64) if value.dtype.kind in "mM" else value
        # A string's width comes from the strings, so that a file cannot ask for a huge one.
        dtype = value.dtype.kind if value.dtype.kind in "US" else value.dtype.str
        return {"array": to_json(items.tolist()), "dtype": dtype}
    if isinstance(value, np.generic):
        return to_json(value.item())
    if isinstance(value, float) and not math.isfinite(value):
        return {"float": repr(value)}
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, list | range | set | frozenset | pd.Index | pd.Series | ExtensionArray):
        return [to_json(item) for item in value]
    if isinstance(value, tuple):
        return {"tuple": to_json(list(value))}
    if isinstance(value, Mapping):
        return {"dict": [[to_json(key), to_json(item)] for key, item in value.items()]}
    if isinstance(value, bytes):
        return {"bytes": value.hex()}
    if isinstance(value, date):
        return {"datetime" if isinstance(value, datetime) else "date": value.isoformat()}
    if isinstance(value, time):
        return {"time": value.isoformat()}
    if isinstance(value, Decimal):
        return {"decimal": str(value)}
    if isinstance(value, UUID):
        return {"uuid": str(value)}
    if isinstance(value, pd.Interval):
        return {"interval": to_json([value.left, value.right, value.closed])}
    if isinstance(value, torch.device):
        return str(value)
    if isinstance(value, np.random.RandomState):
        return None  # its state moved on during the fit, so it could not repeat it
    if isinstance(value, Costs):
        return {"costs": to_json(value.arguments())}
    if type(value) in _RECORDS.values():
        fields = {f.name: to_json(getattr(value, f.name)) for f in dataclasses.fields(value)}
        return {"record": type(value).__name__, "fields": fields}
    if callable(value):
        raise TypeError(
            "a model file holds no code, so a model with your own function cannot be saved; "
            "keep its state_dict() instead"
        )
    raise TypeError(f"a model file cannot hold a {type(value).__name__}: {value!r}")


def from_json(data: Any) -> Any:
    match data:
        case list():
            return [from_json(item) for item in data]
        case {"array": items, "dtype": str(dtype)} if dtype.startswith("StringDType"):
            return np.array(from_json(items), "T")
        case {"array": items, "dtype": str(dtype)} if (
            dtype in ("U", "S") or np.dtype(dtype).itemsize <= 8
        ):
            return np.array(from_json(items), dtype)
        case {"float": text}:
            return float(text)
        case {"tuple": items}:
            return tuple(from_json(items))
        case {"dict": pairs}:
            return dict(from_json(pairs))
        case {"bytes": text}:
            return bytes.fromhex(text)
        case {"date": text}:
            return date.fromisoformat(text)
        case {"datetime": text}:
            return datetime.fromisoformat(text)
        case {"time": str(text)}:
            return time.fromisoformat(text)
        case {"decimal": str(text)}:
            return Decimal(text)
        case {"uuid": str(text)}:
            return UUID(text)
        case {"interval": parts}:
            return pd.Interval(
                *(pd.Timestamp(p) if isinstance(p, date) else p for p in from_json(parts))
            )
        case {"costs": arguments}:
            return Costs.from_arguments(**from_json(arguments))
        case {"record": name, "fields": fields}:
            return _RECORDS[name](**{key: from_json(item) for key, item in fields.items()})
        case dict():
            raise ValueError(f"unknown entry {str(data)[:80]}")
    return data
