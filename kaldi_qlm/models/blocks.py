"""What models share in serving a request: cutting it into blocks, and a softmax for each state."""

from collections.abc import Iterator

import numpy as np

from kaldi_qlm.models.devices import Array, Device


def blocks_by(keys: np.ndarray, size: int) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """Split a request into (items, distinct, which), with `keys[items] == distinct[which]` and `size` distinct."""
    order = np.argsort(keys, kind="stable")
    sorted_keys = keys[order]
    is_first = np.ones(len(keys), bool)
    is_first[1:] = sorted_keys[1:] != sorted_keys[:-1]
    firsts, which = np.flatnonzero(is_first), np.cumsum(is_first) - 1
    for at in range(0, len(firsts), size):
        block = slice(firsts[at], firsts[at + size] if at + size < len(firsts) else len(keys))
        yield order[block], sorted_keys[firsts[at : at + size]], which[block] - at


def softmax_costs(device: Device, logits: Array, choices: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """-ln softmax(logits[:, columns[i]])[choices[i]] for each i. Overwrites `logits`."""
    xp = device.xp
    logits -= xp.amax(logits, 0)
    chosen = device.get(logits[device.put(choices), device.put(columns)])
    return device.get(xp.log(xp.exp(logits, out=logits).sum(0)))[columns] - chosen
