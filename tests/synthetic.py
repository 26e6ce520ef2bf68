"""Seeded random lattices, texts and models, and slow, plain ways to get the right answers for them."""

import math
from dataclasses import replace
from itertools import count, product

import numpy as np

from judge import kaldi
from kaldi_qlm.formats.lattices import write_lattices
from kaldi_qlm.lattice import END, Lattice
from kaldi_qlm.models.qlm import Qlm
from kaldi_qlm.models.store import build_model
from kaldi_qlm.models.vocabulary import Vocabulary

SYMBOLS = ["a", "b", "c", "d", "é"]
WORDS = ["<eps>", *SYMBOLS, "#0", "<s>", "</s>"]


def random_lattice(random, states=9, epsilons=0.15):
    """Not deterministic and not in order, with epsilons, dead ends and several final states.

    Every path to a state has the same number of frames, and no two arcs have the same transition-ids.
    """
    name, ids, arcs = random.permutation(states + 2).tolist(), count(1), []

    def weight(frames):
        return random.uniform(0, 0.5), random.uniform(0, 20), [next(ids) for _ in range(frames)]

    for source in range(states - 1):
        for target in [source + 1, *np.minimum(source + random.integers(1, 4, random.integers(3)), states - 1)]:
            label = 0 if random.random() < epsilons else int(random.integers(1, len(SYMBOLS) + 1))
            arcs.append((name[source], name[target], label, *weight(2 * (target - source))))
    arcs.append((name[1], name[states], 1, *weight(2)))
    arcs.append((name[states + 1], name[2], 2, *weight(2)))
    finals = [(name[state], *weight(2 * (states - 1 - state))) for state in (states - 2, states - 1)]
    return Lattice.from_arcs(arcs, finals, name[0])


def all_paths(lattice):
    """Each path as (words, graph cost, acoustic cost, transition-ids), by plain recursion."""

    def onward(state):
        for arc in np.flatnonzero(lattice.source == state):
            label, start = int(lattice.label[arc]), lattice.alignment_start[arc]
            ids = lattice.alignment_pool[start : start + lattice.alignment_length[arc]].tolist()
            for rest in [([], 0.0, 0.0, [])] if label == END else onward(lattice.target[arc]):
                graph, acoustic = float(lattice.graph[arc]), float(lattice.acoustic[arc])
                yield [label] * (label > 0) + rest[0], graph + rest[1], acoustic + rest[2], ids + rest[3]

    return list(onward(lattice.start))


def by_alignment(paths):
    """Transition-ids name a path of a random lattice, whatever is done to its costs."""
    named = {tuple(path[3]): path for path in paths}
    assert len(named) == len(paths)
    return named


def assert_same_paths(ours, theirs, tolerance=1e-3):
    ours, theirs = by_alignment(ours), by_alignment(theirs)
    assert ours.keys() == theirs.keys()
    assert [ours[name][0] for name in ours] == [theirs[name][0] for name in ours]
    np.testing.assert_allclose([ours[name][1:3] for name in ours], [theirs[name][1:3] for name in ours], atol=tolerance)


def total(path, lmwt):
    return path[1] + path[2] / lmwt


def spell(labels):
    return [WORDS[label] for label in labels]


def write_decode(directory, utterances, jobs=2):
    directory.mkdir(parents=True)
    share = -(-len(utterances) // jobs)
    for job in range(jobs):
        write_lattices(directory / f"lat.{job + 1}.gz", utterances[job * share : (job + 1) * share])
    (directory / "num_jobs").write_text(f"{jobs}\n")
    return directory


def with_graph_costs(lattice, costs):
    return replace(lattice, graph=np.asarray(costs, np.float32))


def random_trigram(random):
    """ARPA text whose back-off often undercuts an explicit arc. Its probabilities need not sum to 1."""
    histories, nexts = ["<s>", *SYMBOLS], [*SYMBOLS, "</s>"]
    bigrams = [pair for pair in product(histories, nexts) if random.random() < 0.7]
    trigrams = [(*pair, last) for pair in bigrams if pair[1] != "</s>" for last in nexts if random.random() < 0.4]
    sections = [[(symbol,) for symbol in ["<s>", *nexts]], bigrams, trigrams]
    continued = {ngram[:-1] for ngram in bigrams + trigrams}
    lines = ["\\data\\", *(f"ngram {order}={len(section)}" for order, section in enumerate(sections, 1))]
    for order, section in enumerate(sections, 1):
        lines += ["", f"\\{order}-grams:"]
        for ngram in section:
            backoff = f"\t{random.uniform(-0.6, 0.1):.4f}" if ngram in continued else ""
            lines.append(f"{random.uniform(-1.8, -0.3):.4f}\t{' '.join(ngram)}{backoff}")
    return "\n".join([*lines, "", "\\end\\", ""])


def write_grammars(root, random):
    """A random trigram as lm.arpa, and what Kaldi makes of it: lang/G.fst, acceptor.fst and G.carpa."""
    (root / "lang").mkdir()
    (root / "lang/words.txt").write_text("".join(f"{word} {label}\n" for label, word in enumerate(WORDS)), "utf-8")
    (root / "lm.arpa").write_text(random_trigram(random), "utf-8")
    kaldi(f"""set -e; cd {root}
        arpa2fst --disambig-symbol=#0 --read-symbol-table=lang/words.txt lm.arpa lang/G.fst
        fstproject --project_type=output lang/G.fst | fstarcsort > acceptor.fst
        awk 'NR == FNR {{label[$1] = $2; next}} /\\t/ {{for (i = 2; i <= NF; i++) if ($i in label) $i = label[$i]}} 1' \
            lang/words.txt lm.arpa > numbered.arpa
        arpa-to-const-arpa --bos-symbol=7 --eos-symbol=8 numbered.arpa G.carpa""")


def random_rnnlm(random, binary=False, compression=0, direct=0):
    """A file of Mikolov's rnnlm, with 5 hidden units and 2 classes."""
    words, hidden = ["</s>", *SYMBOLS], 5
    header = {"version": 10, "file format": int(binary), "training data file": "a", "validation data file": "b"}
    progress = "probability", "iterations", "position", "current probability", "save after", "words"
    header |= dict.fromkeys(progress, 0) | {"input layer size": len(words) + hidden, "hidden layer size": hidden}
    header |= {"compression layer size": compression, "output layer size": len(words) + 2}
    header |= {"direct connections": direct, "direct order": 3, "bptt": 1, "bptt block": 1}
    header |= {"vocabulary size": len(words), "class size": 2, "old classes": 0, "independent sentences mode": 1}
    header |= dict.fromkeys(("starting learning rate", "current learning rate", "learning rate decrease"), 0)
    lines = [f"{name}: {value}" for name, value in header.items()] + ["", "Vocabulary:"]
    # The tool does not read the classes, but makes them again from the counts.
    lines += [f"{number}\t1\t{word}\t{int(number > 3)}" for number, word in enumerate(words)]
    sizes = hidden, hidden * (len(words) + hidden), compression * hidden, (len(words) + 2) * (compression or hidden)
    parts = [random.normal(0, 1, size).round(4).astype("<f4") for size in [*filter(None, sizes), direct]]
    if not binary:
        lines += [line for part in parts for line in ("", "Weights:", *map(str, part))]
    return "\n".join([*lines, ""]).encode() + (np.concatenate(parts).tobytes() if binary else b"")


def arpa_cost(text, sentence):
    """ARPA's rule, word for word."""
    entries = {
        tuple(fields[1].split()): (float(fields[0]), float(fields[2]) if len(fields) > 2 else 0.0)
        for fields in (line.split("\t") for line in text.splitlines() if "\t" in line)
    }

    def log_probability(ngram):
        if ngram in entries:
            return entries[ngram][0]
        return entries.get(ngram[:-1], (0, 0))[1] + log_probability(ngram[1:])

    padded = ("<s>", *sentence, "</s>")
    return -math.log(10) * sum(log_probability(padded[: end + 1]) for end in range(1, len(padded)))


def random_unitary(random, size):
    return np.linalg.qr(random.normal(size=(size, size)) + 1j * random.normal(size=(size, size)))[0]


def qlm_of(blocks, start, symbols=SYMBOLS):
    weights = {"blocks": blocks, "start": start}
    parts = {name: np.stack([z.real, z.imag], -1).astype(np.float32, order="C") for name, z in weights.items()}
    return Qlm(Vocabulary(symbols), parts)


def random_model(name, random, symbols=SYMBOLS, size=6):
    """`name` is a kind, and perhaps "-deep" (two layers, three softmaxes) or "-backwards"."""
    n, kind = len(symbols) + 1, name.split("-")[0]
    if kind == "qlm":
        blocks = [random_unitary(random, n * size)[:size].reshape(size, n, size).swapaxes(0, 1) for _ in range(n)]
        weights = qlm_of(np.array(blocks), random_unitary(random, size)[:1], symbols).weights
    elif kind == "povm":
        shapes = {"embedding": (n, 3), "mixer": (2, 3, 4), "mixer_bias": 4, "shares": (5, size, 2)}
        shapes |= {"directions": (2, 5, size, 2), "reset": (5, size), "gate": 5}
        weights = {part: random.normal(0, 0.7, shape) for part, shape in shapes.items()}
        weights |= {"sectors": np.arange(n) % 2, "outcomes": np.empty((n, 2))}
        weights["rotation"] = np.linalg.qr(random.normal(size=(size, size)))[0]
        for sector in (weights["outcomes"][::2], weights["outcomes"][1::2]):
            sector[:] = np.linalg.qr(random.normal(size=sector.shape))[0]
    else:
        gates = 4 * size if kind == "lstm" else size
        layer = {"input": (gates, size), "recurrent": (gates, size), "bias": gates}
        layer |= {"recurrent_bias": gates} if kind == "tslm" else {}
        shapes = {"embedding": (n, 3), **layer, "input": (gates, 3), "output": (n, size), "output_bias": n}
        if "deep" in name:
            shapes |= {f"{part}.2": shape for part, shape in layer.items()}
            shapes |= {"mixture": (3, size, size), "mixture_bias": (3, size), "prior": (3, size)}
        weights = {part: random.normal(0, 0.4 if kind == "tslm" else 0.7, shape) for part, shape in shapes.items()}
    weights = {part: array.astype(np.float32, order="C") for part, array in weights.items()}
    return build_model(kind, Vocabulary(symbols), weights, "backwards" in name)


def stepwise_cost(model, sentence):
    """One symbol at a time, with nothing shared."""
    state, row, cost = model.start(), np.array([0]), 0.0
    for number in model.vocabulary.encode(sentence[:: -1 if model.reads_backwards else 1]):
        cost += float(model.costs(state, row, np.array([number]))[0])
        state = model.advance(state, row, np.array([number]))
    return cost + float(model.costs(state, row, np.array([0]))[0])


def echo_text(random, sentences):
    """Each symbol mostly repeats the one before last, which no bigram can see."""
    text = []
    for _ in range(sentences):
        sentence = random.choice(SYMBOLS, 2).tolist()
        while random.random() > 0.08:
            sentence.append(sentence[-2] if random.random() < 0.85 else str(random.choice(SYMBOLS)))
        text.append(sentence)
    return text


def write_text(path, sentences):
    path.write_text("".join(f"utt{number:03} {' '.join(line)}\n" for number, line in enumerate(sentences)), "utf-8")
    return path
