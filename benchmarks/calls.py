"""Times the main Python calls, one after another in one process, for speed.py. The first includes starting numba."""

import sys
import time
from contextlib import contextmanager

from kaldi_qlm.evaluation.evaluate import evaluate
from kaldi_qlm.evaluation.grader import Grader
from kaldi_qlm.formats.decode_dir import DecodeDirectory
from kaldi_qlm.formats.lattices import write_lattices
from kaldi_qlm.formats.transcripts import read_transcripts
from kaldi_qlm.lattice import best_path, nbest, prune
from kaldi_qlm.models.loading import load_model
from kaldi_qlm.models.perplexity import perplexity
from kaldi_qlm.models.scoring import score
from kaldi_qlm.rescoring.rescorer import Rescorer


@contextmanager
def timing(name):
    started = time.perf_counter()
    yield
    print(name, time.perf_counter() - started, sep="\t")


lang, model_directory, decode, text, arpa = sys.argv[1:]
with timing("reading a `DecodeDirectory`"):
    utterances = list(DecodeDirectory(decode))
with timing("`write_lattices`, gzipped"):
    write_lattices("copy.gz", utterances)
for call, argument in (best_path, 10), (nbest, 100), (prune, 4):
    with timing(f"`{call.__name__}(lattice, {argument})`, of each"):
        for _, lattice in utterances:
            call(lattice, argument)
with timing("`load_model`, the 5-gram"):
    load_model(arpa)
model, sentences = load_model(model_directory), read_transcripts(text)
with timing("`score`"):
    score(model, sentences)
with timing("`perplexity`"):
    perplexity(model, sentences.values())
with timing("a `Rescorer`, on lattices in memory"):
    rescorer = Rescorer(lang, [model])
    sum(1 for _ in rescorer(utterances))
with timing("`evaluate`"):
    evaluate(Grader(rescorer.words, sentences), decode)
