"""Edit distance at small and lopsided sizes, with each option, and through each interface."""

import random
from functools import partial

import numpy as np
import pandas as pd
import torch
import torchmetrics
from edit_speed import dna, matcher, names, words
from harness import HEADER, best_time, geometric_mean, main, markdown, race
from rapidfuzz import process
from rapidfuzz.distance import OSA, Indel, Levenshtein
from real_tables import read_strings

import fuzzytorch as ft
from fuzzytorch import edit

# Our options, and RapidFuzz's for the same result.
OPTIONS = {
    "unit costs": ({}, {"scorer": Levenshtein.distance}),
    "normalised": ({"normalize": True}, {"scorer": Levenshtein.normalized_distance}),
    "cutoff 2": ({"cutoff": 2}, {"scorer": Levenshtein.distance, "score_cutoff": 2}),
    "normalised, cutoff 1/8": (
        {"normalize": True, "cutoff": 0.125},
        {"scorer": Levenshtein.normalized_distance, "score_cutoff": 0.125},
    ),
    "transpositions": ({"costs": edit.Costs(transpose=1)}, {"scorer": OSA.distance}),
    "no substitutions": ({"costs": (1, 1, 2)}, {"scorer": Indel.distance}),
    "three weights": (
        {"costs": (1, 2, 2)},
        {"scorer": Levenshtein.distance, "scorer_kwargs": {"weights": (1, 2, 2)}},
    ),
    "three weights, cutoff 4": (
        {"costs": (1, 2, 2), "cutoff": 4},
        {
            "scorer": Levenshtein.distance,
            "scorer_kwargs": {"weights": (1, 2, 2)},
            "score_cutoff": 4,
        },
    ),
}
FOR_LONG_STRINGS = {
    f"cutoff {most}": ({"cutoff": most}, {"scorer": Levenshtein.distance, "score_cutoff": most})
    for most in (10, 40)
}


def rapidfuzz_calls(function, a, b, options):
    peer = process.cdist if function is edit.cdist else process.cpdist
    return {
        "RapidFuzz" + ", one thread" * (workers == 1): partial(
            peer, a, b, workers=workers, **options
        )
        for workers in {1, torch.get_num_threads()}
    }


def against_rapidfuzz(function, work, a, b, option="unit costs"):
    ours, theirs = (OPTIONS | FOR_LONG_STRINGS)[option]
    name = f"`{function.__name__}`, {work}" + f", {option}" * bool(ours)
    race(
        name,
        partial(function, a, b, **ours),
        rapidfuzz_calls(function, a, b, theirs),
        tolerance=1e-6,
    )


def altered(text, share):
    return "".join(c if random.random() > share else random.choice(["", "A", "CG"]) for c in text)


def sizes(device):
    """Small and lopsided calls"""
    print(HEADER)
    random.seed(0)
    known = words()

    def some(count):
        return random.choices(known, k=count)

    for n, m in [(1, 1), (10, 10), (100, 100), (1, 1000), (1, 100_000), (50_000, 10)]:
        against_rapidfuzz(edit.cdist, f"{n:,} x {m:,} words", some(n), some(m))
    for option in ("normalised", "three weights"):
        for n in (10, 100):
            against_rapidfuzz(edit.cdist, f"{n} x {n} words", some(n), some(n), option)
    against_rapidfuzz(edit.cdist, "6 x 6 of 5,000", dna(6, 5000), dna(6, 5000))
    against_rapidfuzz(edit.cdist, "3 x 3 of 150", dna(3, 150), dna(3, 150))
    against_rapidfuzz(edit.cdist, "20 x 20 of 300", dna(20, 300), dna(20, 300))
    against_rapidfuzz(
        edit.cdist, "30 x 30 words in pandas", pd.Series(some(30)), pd.Series(some(30))
    )
    cyrillic = [word.translate({i: i + 0x3D0 for i in range(97, 123)}) for word in some(20)]
    against_rapidfuzz(edit.cdist, "10 x 10 Cyrillic words", cyrillic[:10], cyrillic[10:])
    against_rapidfuzz(edit.cdist, "1 x 3,000 words", some(1), some(3000), "three weights, cutoff 4")
    against_rapidfuzz(edit.paired, "100 words", some(100), some(100))
    against_rapidfuzz(edit.paired, "200,000 words", some(200_000), some(200_000), "three weights")
    for count in (100, 1000, 100_000):
        query, choices = some(1), some(count)
        peer = partial(process.extract, query[0], choices, scorer=Levenshtein.distance)
        race(
            f"`topk`, 1 x {count:,} words",
            lambda: edit.topk(query, choices, 5).distances,
            {"RapidFuzz extract": lambda: [[found[1] for found in peer()]]},
        )


def options(device):
    """Each option, on names of 20 to 60"""
    print(HEADER)
    random.seed(0)
    a, b = names(20_000), names(20_000)
    for option in [name for name in OPTIONS if name != "normalised, cutoff 1/8"]:
        against_rapidfuzz(edit.cdist, "1,000 x 2,000", a[:1000], b[:2000], option)
        against_rapidfuzz(edit.paired, "20,000", a, b, option)


def long_and_uneven(device):
    """Single long pairs, and texts of 1 to 300 words, most of them short"""
    print(HEADER)
    random.seed(0)
    known = words()

    def texts(count):
        lengths = (min(300, int(random.paretovariate(1))) for _ in range(count))
        return [" ".join(random.choices(known, k=length)) for length in lengths]

    for option in ("unit costs", "transpositions", "no substitutions", "three weights"):
        for length in (1000, 20_000):
            against_rapidfuzz(
                edit.paired, f"one of {length:,}", dna(1, length), dna(1, length), option
            )
        against_rapidfuzz(edit.paired, "20,000 texts", texts(20_000), texts(20_000), option)
        against_rapidfuzz(edit.cdist, "300 x 300 texts", texts(300), texts(300), option)


def other_input(device):
    """Similar pairs, tokens, scripts, the classifier and the error rate"""
    print(HEADER)
    random.seed(0)
    for count, length in [(20_000, 150), (1000, 1000)]:
        a = dna(count, length)
        b = [altered(text, 0.03) for text in a]
        against_rapidfuzz(edit.paired, f"{count:,} of {length:,}, 3% apart", a, b)
    a, b = a[:500], b[:500]
    against_rapidfuzz(edit.cdist, "200 x 200 DNA of 150", dna(200, 150), dna(200, 150), "cutoff 10")
    drafts = [dna(1, int(500 * 1.06**i))[0] for i in range(60)]
    revised = [altered(text, 0.002) for text in drafts]
    work = "60 drafts of 500 to 15,000 and their revisions"
    against_rapidfuzz(edit.cdist, work, drafts, revised, "cutoff 40")
    race(
        "`counts`, 500 of 1,000",
        lambda: sum(edit.counts(a, b)[:3]),
        {"RapidFuzz editops": lambda: [len(Levenshtein.editops(*pair)) for pair in zip(a, b)]},
    )
    for length in (100, 10_000):
        old = dna(1, length)[0]
        new = altered(old, 0.1)
        race(
            f"`align`, {length:,} symbols",
            lambda: len(edit.align(old, new).edits),
            {"RapidFuzz editops": lambda: len(Levenshtein.editops(old, new).as_list())},
        )
    known = words()[:5000]
    a = [random.choices(known, k=random.randint(5, 30)) for _ in range(5000)]
    b = [[word for word in sentence if random.random() > 0.1] for sentence in a]
    against_rapidfuzz(edit.cdist, "2,000 x 2,000 lists of words", a[:2000], b[:2000])
    against_rapidfuzz(edit.cdist, "100 x 100 lists of words", a[:100], b[:100])
    against_rapidfuzz(edit.paired, "5,000 lists of words", a, b)
    prose = [" ".join(random.choices(known, k=2500)) for _ in range(2)]
    against_rapidfuzz(edit.paired, "two texts of 2,500 words, by character", prose[:1], prose[1:])
    a, b = ([" ".join(sentence) for sentence in side] for side in (a, b))
    fresh = ([sentence.split() for sentence in side] for side in (a, b))
    against_rapidfuzz(edit.paired, "the same, each word a new object", *fresh)
    ours, theirs = ft.WordErrorRate(), torchmetrics.text.WordErrorRate()

    def by_rapidfuzz():
        said, heard = ([text.split() for text in side] for side in (a, b))
        return process.cpdist(heard, said, scorer=Levenshtein.distance).sum() / sum(map(len, said))

    peers = {"torchmetrics": lambda: theirs(b, a), "RapidFuzz": by_rapidfuzz}
    race("`WordErrorRate`, 5,000 sentences", lambda: ours(b, a), peers, tolerance=1e-5)
    contours = read_strings("letter_contours.csv.gz").sample(4500, random_state=0)
    strings = contours["string"].tolist()
    labels = np.unique(contours["label"], return_inverse=True)[1]
    model = ft.EditNeighborsClassifier(1, normalize=False, local_scaling=False).fit(
        strings[:4000], labels[:4000]
    )
    prepared = matcher(strings[:4000])
    for count in (1, 500):
        queries, workers = strings[-count:], min(count, torch.get_num_threads())
        race(
            f"`EditNeighborsClassifier.predict`, {count} x 4,000 contours",
            lambda: model.predict(queries),
            {
                "RapidFuzz Matcher": lambda: labels[
                    prepared.topk(queries, k=1, workers=workers).indices[:, 0]
                ]
            },
        )


def searches(device):
    """One query of an encoded list, and titles against themselves"""
    print(HEADER)
    random.seed(0)
    known, workers = words(), torch.get_num_threads()
    titles = [" ".join(random.choices(known, k=random.randint(3, 14))) for _ in range(10_000)]
    for count in (100, 1000, 10_000):
        query, choices = [titles[-1][::-1]], titles[:count]
        encoded, prepared = edit.encode(choices), matcher(choices)
        race(
            f"`topk`, 1 x {count:,} encoded titles",
            lambda: edit.topk(query, encoded, 5).distances,
            {"RapidFuzz Matcher": lambda: prepared.topk(query, k=5).scores},
        )
        query = [titles[count // 2][1:]]
        peer = partial(process.extract, query[0], choices, scorer=Levenshtein.distance, limit=None)
        race(
            f"`within` 2, 1 x {count:,} titles",
            lambda: edit.within(query, choices, 2).choice_index,
            {"RapidFuzz extract": lambda: [found[2] for found in peer(score_cutoff=2)]},
        )
    for count in (100, 2000):
        some = titles[:count]
        against_rapidfuzz(edit.cdist, f"{count:,} titles against themselves", some, some)
    both = titles[:5000] + [altered(title, 0.02) for title in titles[:500]]
    for option, radius in [("normalised, cutoff 1/8", 0.125), ("three weights, cutoff 4", 4)]:
        ours, theirs = OPTIONS[option]
        ours = {name: value for name, value in ours.items() if name != "cutoff"}
        matrix = partial(process.cdist, both, both, workers=workers, **theirs)
        race(
            f"`within`, {len(both):,} titles among themselves, {option}",
            lambda: edit.within(both, None, radius, **ours)[:2],
            {"RapidFuzz cdist": lambda: np.triu(matrix() <= radius, 1).nonzero()},
        )


def kinds_and_sizes(device):
    """RapidFuzz's time over ours, for each kind of sequence at each size; bold where we are behind"""
    random.seed(0)
    known = words()

    def sentences(most):
        return [random.choices(known, k=random.randint(3, most)) for _ in range(50_000)]

    def ideograph():
        return chr(0x4E00 + int(random.paretovariate(0.5)) % 3000)

    kinds = {
        "words": known,
        "names": names(50_000),
        "titles of 3 to 14 words": list(map(" ".join, sentences(14))),
        "3 to 15 ideographs": [
            "".join(ideograph() for _ in range(random.randint(3, 15))) for _ in known
        ],
        "lists of 3 to 20 words": sentences(20),
        "addresses that start alike": [
            "https://example.org/catalogue/" + "/".join(s) for s in sentences(4)
        ],
        "DNA of 150": dna(50_000, 150),
    }
    shapes = [(1, 30), (1, 1000), (1, 50_000), (3000, 1), (20, 20), (10, 3000), (200, 200)]
    calls = [(f"{n:,} x {m:,}", edit.cdist, n, m) for n, m in shapes]
    calls += [(f"{n:,} pairs", edit.paired, n, n) for n in (30, 1000, 30_000)]
    rows, ratios = [], []
    for kind, pool in kinds.items():
        for option in [name for name in OPTIONS if name not in ("normalised", "transpositions")]:
            rows.append({"Sequences": kind, "Option": option})
            for name, function, n, m in calls:
                a, b = random.choices(pool, k=n), random.choices(pool, k=m)
                ours = partial(function, a, b, **OPTIONS[option][0])
                peers = rapidfuzz_calls(function, a, b, OPTIONS[option][1]).values()
                for peer in peers:
                    if "normalised" in option:  # RapidFuzz gives 1 past the cutoff
                        np.testing.assert_allclose(peer(), ours().clamp(max=1), 1e-6)
                    else:
                        np.testing.assert_array_equal(peer(), ours())
                ratios.append(min(best_time(peer, 0.03) for peer in peers) / best_time(ours, 0.03))
                rows[-1][name] = (
                    f"{ratios[-1]:.1f}" if ratios[-1] >= 0.95 else f"**{ratios[-1]:.1f}**"
                )
    markdown(pd.DataFrame(rows), "")
    print(f"\nGeometric mean: {geometric_mean(ratios):.1f}x")


SECTIONS = sizes, searches, kinds_and_sizes, options, long_and_uneven, other_input
if __name__ == "__main__":
    main(__doc__, *SECTIONS)
