import pickle
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import torch

from fuzzytorch import edit
from fuzzytorch.edit import reading

WORDS = ["", "ab", "b\0a", "ÿb", "abba"]
EXPECTED = [[0, 2, 3, 2, 4], [2, 0, 3, 1, 2], [3, 3, 0, 3, 2], [2, 1, 3, 0, 3], [4, 2, 2, 3, 0]]


@pytest.mark.parametrize(
    "convert",
    [
        list,
        tuple,
        iter,
        pd.Series,
        pd.Categorical,
        pa.array,
        lambda words: pa.chunked_array([words[:2], words[2:]]),
        lambda words: [word.encode("latin-1") for word in words],
        lambda words: [list(word) for word in words],
        lambda words: pickle.loads(pickle.dumps(edit.encode(words))),
    ],
)
def test_every_kind_of_collection(convert):
    assert edit.cdist(convert(WORDS), WORDS).tolist() == EXPECTED


@pytest.mark.parametrize("scale", [1, -(10**12)])
def test_padding_changes_nothing(backend, device, scale):
    lists = [[ord(c) * scale for c in word] for word in WORDS]
    padded = torch.tensor([row + [97 * scale] * (6 - len(row)) for row in lists], device=device)
    lengths = torch.tensor([len(row) for row in lists])
    found = edit.cdist((padded, lengths), lists, backend=backend)
    assert found.tolist() == EXPECTED and found.device == padded.device
    assert edit.EditDistance(all_pairs=True)(padded, padded, lengths, lengths).tolist() == EXPECTED


def test_all_of_unicode_by_code_point():
    assert edit.paired(["\U0010ffff\ud800", "e\u0301"], ["\ud800", "é"]).tolist() == [1, 2]


@pytest.mark.parametrize(
    "strings",
    [
        ["a"] * 20 + ["ab" * 999] * 20,
        ["a" * 999] * 7 + [""] * 33,
        ["a" * 99] * 39 + ["я"],
        ["", "я" * 9999, "a", np.str_("\U0001f600")],
    ],
    ids=["longer later", "shorter later", "wider later", "wide and long"],
)
def test_a_list_whose_first_strings_mislead(strings):
    encoded = edit.encode(strings)
    assert ["".join(encoded.symbols(row)) for row in range(len(strings))] == strings
    assert edit.paired(strings, [""] * len(strings)).tolist() == list(map(len, strings))


def test_tokens_are_equal_as_python_finds_them_and_not_by_their_hashes():
    a = [[-1], [2**61], [1], [("a", 1)], ["ab"]]
    b = [[-2], [1], [1.0], [("a", 1)], [b"ab".decode()]]
    assert hash(-1) == hash(-2) and hash(2**61) == hash(1)
    assert edit.paired(a, b).tolist() == [1, 1, 0, 0, 0]
    assert [edit.paired([old], [new]).item() for old, new in zip(a, b)] == [1, 1, 0, 0, 0]


def test_more_distinct_tokens_than_the_first_table_holds(monkeypatch):
    monkeypatch.setattr(reading, "FIRST_DISTINCT_TOKENS", 2)
    lists = [[f"w{i * j % 211}" for i in range(j)] for j in (0, 1, 300, 5, 0, 90)]
    encoded = edit.encode(lists)
    assert [encoded.symbols(row) for row in range(len(lists))] == lists
    assert len(encoded.alphabet) == len({token for tokens in lists for token in tokens})


def test_a_token_that_empties_its_own_list_is_an_error():
    class Meddler:
        def __hash__(self):
            tokens.clear()
            return 1

    tokens = [Meddler(), "a"]
    with pytest.raises(IndexError):
        edit.encode([tokens])


def test_empty_collections():
    assert edit.cdist([], WORDS).shape == (0, 5) and edit.paired([], []).shape == (0,)
    assert edit.topk(WORDS, [], 3).indices.shape == (5, 0) and not len(edit.within([], None, 1)[0])
    assert (
        edit.cdist([""] * 5, [""] * 5, costs=(0.5, 1, 1), normalize=True).tolist() == [[0] * 5] * 5
    )


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: edit.cdist("word", WORDS), r"not a lone one: write \['word'\]"),
        (lambda: edit.cdist(["a", None], WORDS), "item 1 is None"),
        (lambda: edit.cdist(pd.Series(["a", np.nan]), WORDS), "item 1 is nan"),
        (lambda: edit.encode(torch.ones(2, 3).long(), [3, 4]), "row 1 has length 4"),
        (lambda: edit.encode(["a" * 10_000_001]), "the limit is 10,000,000"),
        (lambda: edit.paired(WORDS, WORDS[1:]), "5 and 4"),
        (lambda: edit.cdist(["a"] * 10**6, ["b"] * 10**6), "topk or within"),
        (lambda: edit.paired([["a"]], [[["b"]]]), "tokens must be hashable"),
        (lambda: edit.cdist([["a"]], [["a", None]]), "a token is None"),
        (lambda: edit.paired([["a"], ["b"]], [["a"], None]), "item 1 is None"),
        (lambda: edit.cdist(WORDS, WORDS, workers=2), "unknown keyword 'workers'"),
        (lambda: edit.cdist(WORDS, WORDS, normalize=[]), "normalize must"),
        (lambda: [edit.cdist(WORDS, WORDS, normalize=n) for n in (True, 1)], "normalize must"),
        (lambda: edit.topk(WORDS, WORDS, 0), "k must"),
        (lambda: edit.within(WORDS, None, -1), "radius"),
        (lambda: edit.cdist(WORDS, WORDS, device="cuda:99"), "CUDA"),
        (
            lambda: edit.encode([edit.Attributed("a", [1]), edit.Attributed("ab", [1])]),
            "row 1 has 2 symbols",
        ),
        (lambda: edit.encode([edit.Attributed("a", [np.nan])]), "row 0 has a NaN"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises((ValueError, TypeError, MemoryError), match=message):
        call()


def nearest_words(queries):
    return edit.topk(queries, [str(i) for i in range(20_000)]).indices[:, 0]


@pytest.mark.filterwarnings("ignore:.*fork")
def test_threads_and_forked_workers(threads):
    threads(2)
    batches = [[str(i) for i in range(start, start + 500)] for start in range(0, 2000, 500)]
    with ThreadPoolExecutor(4) as pool:
        assert torch.cat(list(pool.map(nearest_words, batches))).tolist() == list(range(2000))
    loader = torch.utils.data.DataLoader(
        batches,
        None,
        collate_fn=nearest_words,
        num_workers=2,
        multiprocessing_context="fork",
        timeout=100,
    )
    assert torch.cat(list(loader)).tolist() == list(range(2000))


def test_ctrl_c_stops_a_job_of_hours():
    code = (
        "from fuzzytorch.edit import paired; paired(['a'], ['b'], costs=(1, 2, 3)); print(flush=True);"
        "paired(['a' * 3_000_000], ['b' * 3_000_000], costs=(1, 2, 3))"
    )
    code = "import signal; signal.signal(2, signal.default_int_handler);" + code
    with subprocess.Popen(
        [sys.executable, "-c", code], stdout=subprocess.PIPE, stderr=subprocess.PIPE
    ) as process:
        try:
            process.stdout.readline()
            time.sleep(1)
            process.send_signal(signal.SIGINT)
            assert b"KeyboardInterrupt" in process.communicate(timeout=60)[1]
        finally:
            process.kill()


def test_the_compiler_is_kept_out():
    tokens, costs = torch.randint(5, (2, 300, 12)), edit.Costs(transpose=0.37)

    def work(a, b):
        found = edit.EditDistance(costs, all_pairs=True)(a, b), edit.paired(a, b, costs=costs)
        return *found, *edit.topk(a, b, 2, costs=costs), *edit.within(a, b, 4, costs=costs)

    torch.testing.assert_close(torch.compile(work, backend="aot_eager")(*tokens), work(*tokens))
