"""Edit distance, from Python strings to result, against RapidFuzz, StringZilla, edlib and parasail."""

import math
import random
import string
import tempfile
from functools import partial
from itertools import product
from pathlib import Path

import edlib
import numpy as np
import pandas as pd
import parasail
import stringzilla
import stringzillas
import torch
from harness import (
    HEADER,
    command_time,
    geometric_mean,
    in_new_process,
    main,
    race,
    report,
    seconds,
)
from rapidfuzz import process
from rapidfuzz.distance import Levenshtein
from real_tables import read_strings

from fuzzytorch import edit

CYRILLIC = {ord(letter): 0x430 + i for i, letter in enumerate(string.ascii_lowercase)}


def dna(count, length):
    return ["".join(random.choices("ACGT", k=length)) for _ in range(count)]


def words():
    return read_strings("words.csv")["word"].tolist()


def names(count):
    known, found = words(), []
    while len(found) < count:
        name = " ".join(random.choices(known, k=7)).title()[: random.randint(20, 60)]
        found += [name] * (len(name) >= 20)
    return found


def collections():
    random.seed(0)
    known, contours = words(), read_strings("letter_contours.csv.gz")["string"].tolist()
    russian = [" ".join(random.choices(known, k=2)).translate(CYRILLIC) for _ in range(6000)]
    return {
        "dictionary words": (random.sample(known, 2000), random.sample(known, 20_000)),
        "names of 20 to 60": (names(2000), names(4000)),
        "Cyrillic text": (russian[:2000], russian[2000:]),
        "DNA of 150": (dna(500, 150), dna(1000, 150)),
        "DNA of 1,000": (dna(100, 1000), dna(256, 1000)),
        "letter contours": (random.sample(contours, 300), random.sample(contours, 2000)),
    }


def fuzz(function, *arguments, **options):
    return function(
        *arguments, scorer=Levenshtein.distance, workers=torch.get_num_threads(), **options
    )


def matcher(choices):
    return process.Matcher(choices, scorer=Levenshtein.distance)


def zilla(engine, a, b):
    scope = stringzillas.DeviceScope(cpu_cores=torch.get_num_threads())
    return engine(stringzilla.Strs(a), stringzilla.Strs(b), device=scope)


def unit_costs(device):
    """Unit costs, all pairs and top 5"""
    print(HEADER)
    ratios, workers = [], torch.get_num_threads()
    for name, (a, b) in collections().items():
        plain = "".join(a + b).isascii()
        engine = (
            stringzillas.LevenshteinDistances if plain else stringzillas.LevenshteinDistancesUTF8
        )()
        peers = {
            "RapidFuzz cdist": lambda: fuzz(process.cdist, a, b),
            "RapidFuzz Matcher": lambda: matcher(b).all(a, workers=workers),
            "StringZilla": lambda: zilla(engine, a, b),
        }
        work, cells = f"{name}, {len(a):,} x {len(b):,}", sum(map(len, a)) * sum(map(len, b))
        ratios.append(race(work, lambda: edit.cdist(a, b, device=device), peers, 2, cells=cells))
        peers = {
            "RapidFuzz Matcher": lambda: matcher(b).topk(a, k=5, workers=workers).scores,
            "RapidFuzz cdist": lambda: np.sort(np.partition(fuzz(process.cdist, a, b), 5)[:, :5]),
        }
        ratios.append(
            race(f"{name}, top 5", lambda: edit.topk(a, b, 5, device=device).distances, peers, 2)
        )
    print(f"\nGeometric mean: {geometric_mean(ratios):.1f}x (target 3x)")


def other_work(device):
    """Unit costs: pairs, single queries, long and uneven strings"""
    print(HEADER)
    random.seed(0)
    known = words()
    a, b = (random.choices(known, k=1_000_000) for _ in range(2))
    race(
        "`paired`, 1,000,000 words",
        lambda: edit.paired(a, b),
        {"RapidFuzz cpdist": lambda: fuzz(process.cpdist, a, b)},
    )
    a, b = dna(20_000, 150), dna(20_000, 150)
    race(
        "`EditDistance` module, 20,000 pairs of 150",
        lambda: edit.EditDistance()(a, b),
        {"RapidFuzz cpdist": lambda: fuzz(process.cpdist, a, b)},
    )
    encoded, prepared = edit.encode(known), matcher(known)
    race(
        "one query, encoded dictionary, top 5",
        lambda: edit.topk(["definately"], encoded, 5).distances,
        {"RapidFuzz Matcher": lambda: prepared.topk(["definately"], k=5).scores},
    )
    race(
        "one query, encoded dictionary, all",
        lambda: edit.cdist(["definately"], encoded),
        {"RapidFuzz Matcher": lambda: prepared.all(["definately"])},
    )
    (x,), (y,) = dna(1, 100_000), dna(1, 100_000)
    near = "".join(c if random.random() < 0.98 else random.choice(["", "A", "CG"]) for c in x)
    for name, other in (("unrelated", y), ("2% apart", near)):
        peers = {
            "RapidFuzz": lambda: Levenshtein.distance(x, other, score_hint=64),
            "edlib": lambda: edlib.align(x, other)["editDistance"],
        }
        race(f"one pair of 100,000, {name}", lambda: edit.paired([x], [other])[0], peers)
    a = known[:20_000]
    race(
        "`within` 1 among 20,000 words",
        lambda: len(edit.within(a, None, 1).distance),
        {
            "RapidFuzz Matcher": lambda: (
                len(
                    matcher(a)
                    .within(score_cutoff=1, exclude_self=True, workers=torch.get_num_threads())
                    .scores
                )
                // 2
            )
        },
    )
    a, b = (
        [dna(1, min(5000, int(3 * random.paretovariate(0.8))))[0] for _ in range(2000)]
        for _ in range(2)
    )
    race(
        "very uneven lengths, 2,000 x 2,000",
        lambda: edit.cdist(a, b),
        {"RapidFuzz cdist": lambda: fuzz(process.cdist, a, b)},
    )


def cost_tables(device):
    """Weighted costs"""
    print(HEADER)
    sets = collections()
    # RapidFuzz takes whole weights only, so it gets ours times a factor. Pi leaves ours no fractions.
    kinds = ("real", math.pi, 1e-5), ("decimal", 10, 1e-7)
    for (kind, factor, tolerance), name in product(
        kinds, ("dictionary words", "names of 20 to 60", "DNA of 150")
    ):
        a, b = sets[name][0][:200], sets[name][1]
        letters = sorted(set("".join(a + b)))
        table = 5 / factor * (1 - np.eye(len(letters)))
        costs = edit.Costs(np.full(len(letters), 3 / factor), 4 / factor, table, alphabet=letters)
        peers = {
            "RapidFuzz, 3 weights": lambda: (
                fuzz(process.cdist, a, b, scorer_kwargs={"weights": (3, 4, 5)}) / factor
            )
        }
        cells = sum(map(len, a)) * sum(map(len, b))
        race(
            f"{kind} table, {name}",
            lambda: edit.cdist(a, b, costs=costs, device=device),
            peers,
            20,
            cells=cells,
            tolerance=tolerance,
        )
    amino = "ACDEFGHIKLMNPQRSTVWY"
    proteins = ["".join(random.choices(amino, k=random.randint(100, 400))) for _ in range(700)]
    for name, letters, (a, b) in [
        ("DNA of 150", "ACGT", sets["DNA of 150"]),
        ("DNA of 1,000", "ACGT", sets["DNA of 1,000"]),
        ("proteins of 100 to 400", amino, (proteins[:200], proteins[200:])),
    ]:
        table = np.triu(np.random.default_rng(0).integers(1, 6, (len(letters),) * 2), 1)
        table = table + table.T
        classes, scores = np.zeros(256, np.uint8), np.zeros((32, 32), np.int8)
        classes[list(letters.encode())], scores[: len(table), : len(table)] = (
            range(len(table)),
            -table,
        )
        engine = stringzillas.NeedlemanWunschScores(classes, scores, -3, -3)
        costs = edit.Costs(3, 3, table, alphabet=letters)
        cells = sum(map(len, a)) * sum(map(len, b))
        peers = {"StringZilla": lambda: -zilla(engine, a, b)}
        race(
            f"integer table, {name}",
            lambda: edit.cdist(a, b, costs=costs, device=device),
            peers,
            2,
            cells=cells,
        )
    a, b, matrix = dna(5000, 150), dna(5000, 150), parasail.matrix_create("ACGT", 0, -2)
    peers = {
        "parasail": lambda: [-parasail.nw_scan_16(x, y, 3, 3, matrix).score for x, y in zip(a, b)],
        "RapidFuzz cpdist": lambda: fuzz(
            process.cpdist, a, b, scorer_kwargs={"weights": (3, 3, 2)}
        ),
    }
    race("`paired`, 5,000 of 150", lambda: edit.paired(a, b, costs=(3, 3, 2)), peers)
    known = words()
    encoded, weights = edit.encode(known), {"weights": (3, 3, 2)}
    extract = partial(process.extract, scorer=Levenshtein.distance, scorer_kwargs=weights)
    race(
        "one query, encoded dictionary, top 5",
        lambda: edit.topk(["definately"], encoded, 5, costs=(3, 3, 2)).distances,
        {"RapidFuzz extract": lambda: [[found[1] for found in extract("definately", known)]]},
    )


SCRIPT = """
import sys, pandas as pd
from rapidfuzz import process, distance
a, b = (pd.read_csv(path, keep_default_na=False)["name"] for path in sys.argv[1:3])
top = process.Matcher(b.tolist(), scorer=distance.Levenshtein.distance).topk(a.tolist(), workers=-1)
found, scores = top.indices, top.scores
pd.DataFrame({"query": a, "choice": b.to_numpy()[found[:, 0]], "distance": scores[:, 0]}).to_csv(sys.argv[3])
"""
TOP_FIVE = """
import random, harness
from fuzzytorch import edit
known = open({path!r}).read().split()
a, b = ([random.choice(known) + random.choice(known)[:2] for _ in range(n)] for n in (100_000, 1_000_000))
print(harness.timed(lambda: edit.topk(a, b, 5))[1], harness.peak_memory())
"""
FIRST_CALL = """
import harness
from fuzzytorch.edit import cdist
strings = ["abcde" * {size}] * {size}
print(harness.timed(lambda: cdist(strings, strings))[1])
"""


def command_and_memory(device):
    """`fuzzytorch search`, memory and first calls"""
    print(HEADER)
    with tempfile.TemporaryDirectory() as folder:
        a, b, out = (str(Path(folder, name)) for name in ("a.csv", "b.csv", "out.csv"))
        for rows in (1000, 50_000):
            for path in (a, b):
                pd.DataFrame({"name": names(rows)}).to_csv(path, index=False)
            ours = command_time("-m", "fuzzytorch", "search", a, b, "--out", out)
            report(
                f"search, {rows:,} x {rows:,} names",
                ours,
                {"RapidFuzz script": command_time("-c", SCRIPT, a, b, out)},
            )
        firsts = [
            seconds(in_new_process(FIRST_CALL.format(size=size), NUMBA_CACHE_DIR=folder))
            for size in (5, 5, 50, 50)
        ]
        (listed := Path(folder, "words.txt")).write_text("\n".join(words()))
        peak = in_new_process(TOP_FIVE.format(path=str(listed)))
    print(
        "\n- Top 5 of 100,000 in 1,000,000 words: a process that loads no peer peaks at "
        f"{peak / 1e6:.0f} MB (target 1,000)"
    )
    for name, cold, warm in (("short", *firsts[:2]), ("long", *firsts[2:])):
        print(f"- First call on {name} strings: {cold} compiling, {warm} from the disk cache")


SECTIONS = unit_costs, other_work, cost_tables, command_and_memory
if __name__ == "__main__":
    main(__doc__, *SECTIONS)
