"""What `--costs` takes: saved costs, an edit model, or a table."""

from pathlib import Path

from fuzzytorch.edit import Costs
from fuzzytorch.tables.reader import Reading, Table


def read_costs(path: Path, decimal: str | None, characters: bool = False) -> Costs:
    """A table has the columns old, new and cost; an empty `old` inserts, and an empty `new` deletes."""
    if path.suffix.lower() == ".safetensors":
        from fuzzytorch.estimators.sequences import holds_words
        from fuzzytorch.persistence.files import load

        held = load(path, "cpu")
        if not isinstance(costs := getattr(held, "costs_", held), Costs):
            raise ValueError(f"{path}: it holds a {type(held).__name__}, which has no edit costs")
        reading = getattr(held, "reading_", "symbols")
        reading = "words" if hasattr(held, "examples_") and holds_words(held.examples_) else reading
        if characters and reading != "symbols":
            raise ValueError(f"{path}: its costs are for {reading}, and search compares characters")
        return costs
    old, new, cost = (table := Table(path)).find(["old", "new", "cost"])
    readings: dict[str, Reading] = {old: "verbatim", new: "verbatim", cost: "number"}
    try:  # `decimal` may be meant for the strings' files alone
        frame = table.read(readings)
    except ValueError:
        frame = Table(path, decimal=decimal).read(readings)
    pairs: dict[tuple[str, str], float] = {}
    with table.naming_errors():
        for row, a, b, value in (
            frame.astype({old: "string", new: "string"}).fillna({old: "", new: ""}).itertuples()
        ):
            if max(len(a), len(b)) != 1:
                raise ValueError(
                    f"row {row}: old and new take one character each, or one of them none; not {a!r} and {b!r}"
                )
            if not value >= 0 or pairs.setdefault((a, b), value) != value:
                raise ValueError(
                    f"row {row}: {a!r} to {b!r} needs one cost that is not negative, not {value}"
                )
    return Costs(
        {b: value for (a, b), value in pairs.items() if not a},
        {a: value for (a, b), value in pairs.items() if not b},
        {pair: value for pair, value in pairs.items() if all(pair)},
    )
