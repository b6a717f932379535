"""The soft distance against plain torch, and attributed strings against plain cost tables."""

import numpy as np
import torch
from harness import HEADER, best_time, main, report

from fuzzytorch import edit

FAR = 1e9


def by_diagonals(a, b, costs, temperature):
    """A batch of equal lengths, one anti-diagonal at a time, as a torch user would write it."""
    (count, n), m = a.shape, b.shape[1]
    i = torch.arange(n, device=a.device)
    j = torch.arange(n + m, device=a.device)[:, None] - i  # (diagonal, row): columns, from 0
    inside, news = (j >= 0) & (j <= m), b[:, (j - 1).clamp(0, m - 1)].transpose(0, 1)
    deletes, far = costs.delete[a], costs.insert.new_full((count, 1), FAR)
    top = torch.nn.functional.pad(costs.insert[b].cumsum(1), (0, n), value=FAR).unbind(1)
    before, last = far.expand(count, n + 1), torch.cat([far * 0, far.expand(count, n)], 1)
    for k in range(n + m):
        ways = [
            before[:, :-1] + costs.substitute[a, news[k]],
            last[:, :-1] + deletes,
            last[:, 1:] + costs.insert[news[k]],
        ]
        cells = torch.logsumexp(torch.stack(ways) / -temperature, 0) * -temperature
        before, last = last, torch.cat([top[k][:, None], torch.where(inside[k], cells, FAR)], 1)
    return last[:, -1]


def soft_distance(device):
    """The soft distance through the module, forward and backward"""
    print(HEADER)
    torch.manual_seed(0)
    for pairs, length, symbols in [(4096, 10, 26), (512, 60, 26), (256, 200, 8), (16, 100, 4)]:
        a, b = torch.randint(symbols, (2, pairs, length), device=device)
        soft = edit.SoftEditDistance(alphabet=symbols, temperature=0.3).to(device)

        def gradients(distances):
            return distances, torch.autograd.grad(distances.sum(), list(soft.parameters()))

        def ours():
            return gradients(soft(a, b))

        def peer():
            return gradients(by_diagonals(a, b, soft.tensors(), 0.3))

        torch.testing.assert_close(ours(), peer(), rtol=2e-3, atol=2e-3)
        report(
            f"{pairs:,} pairs of {length}",
            best_time(ours),
            {"torch, by anti-diagonals": best_time(peer)},
            20,
        )


def attributed(device):
    """Attributed strings against a real-valued table, all pairs of the same lengths"""
    print(HEADER)
    random = np.random.default_rng(0)
    for rows, length in [(1500, 32), (400, 150)]:
        symbols = random.integers(4, size=(rows, length))
        values = random.uniform(0, 360, (rows, length, 2))
        plain = edit.encode(symbols)
        table = edit.Costs(0.7, 0.9, random.random((4, 4)), alphabet=range(4))
        peer = {
            "our cost table": best_time(
                lambda: edit.cdist(plain, plain, costs=table, device=device)
            )
        }
        segments = edit.encode([edit.Attributed("-" * length, v, (None, 360)) for v in values])
        lengths = edit.encode([edit.Attributed(s, v[:, :1]) for s, v in zip(symbols, values)])
        marked = edit.encode([edit.Attributed(s, v, (None, 360)) for s, v in zip(symbols, values)])
        for name, strings, costs in [
            ("segments", segments, edit.segment_costs()),
            ("symbols and a length", lengths, table),
            ("symbols, length and angle", marked, table),
        ]:
            ours = best_time(lambda: edit.cdist(strings, strings, costs=costs, device=device))
            report(f"{name}, {rows:,} x {rows:,} of {length}", ours, peer, 0.5)


SECTIONS = soft_distance, attributed
if __name__ == "__main__":
    main(__doc__, *SECTIONS)
