import pickle
from decimal import Decimal

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from fuzzytorch import edit
from fuzzytorch.edit import Costs
from fuzzytorch.edit.kernels import cpu_traces
from tests.edit import oracle
from tests.edit.test_distances import COSTS

words = st.text("abc", max_size=25)


def test_a_broken_triangle_is_named_and_can_be_closed():
    costs = Costs(insert={"C": 4})
    assert "nothing -> 'C' costs 4" in costs.check_metric().broken["triangle inequality"]
    assert edit.paired([""], ["C"], costs=costs.closed()).item() == 2
    assert Costs({"C": 4}, {"C": 4}).closed().check_metric() and Costs(1, 1, 2).check_metric()


@pytest.mark.parametrize(
    ("costs", "condition"),
    [
        (Costs(1, 2, 1), "symmetry"),
        (Costs(substitute={("a", "a"): 0.5}), "zero exactly for equal symbols"),
        (Costs(substitute={("a", "b"): 0, ("b", "a"): 0}), "zero exactly for equal symbols"),
        (Costs(1, 1, 3), "triangle inequality"),
    ],
)
def test_each_condition(costs, condition):
    assert list(costs.check_metric().broken) == [condition]


def test_tables_are_the_same_as_dicts():
    table = Costs(torch.tensor([2.0, 3]), 1, torch.tensor([[0, 0.5], [1, 0]]), alphabet="ab")
    listed = Costs({"a": 2, "b": 3}, 1, {("a", "b"): 0.5})
    sample = ["", "a", "b", "z", "abz"]
    assert torch.equal(
        edit.cdist(sample, sample, costs=table), edit.cdist(sample, sample, costs=listed)
    )


@pytest.mark.parametrize(
    "arguments",
    [
        {"insert": -1},
        {"delete": {"a": np.nan}},
        {"substitute": {"a": 1}},
        {"substitute": np.ones((2, 2))},
        {"transpose": -1},
    ],
)
def test_bad_costs_are_refused(arguments):
    with pytest.raises(ValueError, match=next(iter(arguments))):
        Costs(**arguments)


@pytest.mark.parametrize("held", [1, 1 << 22])
@given(words, words, COSTS["real"] | COSTS["eighths"] | COSTS["unit"])
def test_a_script_turns_a_into_b_at_the_least_cost(monkeypatch, held, a, b, costs):
    monkeypatch.setattr(cpu_traces, "CELLS_HELD_WHOLE", held)
    script = edit.align(a, b, costs=costs)
    assert "".join(c for step in script for c in step.old or "") == a
    assert "".join(c for step in script for c in step.new or "") == b
    assert sum(step.cost for step in script) == script.distance == oracle.distance(a, b, costs)
    operations = [step.operation for step in script]
    counted = [count[1].item() for count in edit.counts([b, a], [a, b], costs=costs)]
    assert counted == [
        operations.count(name) for name in ("insert", "delete", "substitute", "transpose", "match")
    ]
    assert script.edits == [step for step in script if step.operation != "match"]
    for step in script:
        assert a.startswith("".join(step.old or ""), step.i)
        assert b.startswith("".join(step.new or ""), step.j)


def test_a_script_shows_decimal_costs_as_they_were_given():
    costs = Costs(0.7, 0.6, {("a", "b"): 0.1}, transpose=0.3)
    assert [step.cost for step in edit.align("axyz", "byxzz", costs=costs).edits] == [0.1, 0.3, 0.7]


def test_a_script_reads_as_a_list():
    script = edit.align("ab", "b")
    steps = [edit.Edit("delete", 0, 0, "a", None, 1), edit.Edit("match", 1, 0, "b", "b", 0)]
    assert script == steps == script[:] and script[-1] == steps[-1] and repr(script) == repr(steps)
    assert pickle.loads(pickle.dumps(script)) == script and not edit.align("", "")
    assert repr(edit.align([1], [1.0])[0].new) == "1.0"


def test_refused_costs_do_not_spoil_equal_ones():
    for bad in (Decimal(17), 19, 23), ([17], 19, 23), (17, 19), "abc":
        with pytest.raises(TypeError, match="costs must be"):
            edit.paired(["a"], ["ab"], costs=bad)
    assert edit.paired(["a"], ["ab"], costs=(17, 19, 23)).tolist() == [17]


def test_accepted_costs_do_not_admit_equal_ones():
    edit.paired(["a"], ["ab"], costs=(17, 19, 23))
    with pytest.raises(TypeError, match="costs must be"):
        edit.paired(["a"], ["ab"], costs=(Decimal(17), 19, 23))
