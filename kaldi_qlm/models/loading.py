"""From a path to a model, whatever its kind."""

from pathlib import Path

from kaldi_qlm.errors import InputError, located
from kaldi_qlm.formats.arpa import Ngrams, read_arpa
from kaldi_qlm.formats.carpa import read_carpa
from kaldi_qlm.formats.grammar import read_grammar
from kaldi_qlm.formats.rnnlm import is_rnnlm_file, read_rnnlm
from kaldi_qlm.formats.symbols import SymbolTable
from kaldi_qlm.formats.tables import read_table
from kaldi_qlm.formats.vectors import decode_float
from kaldi_qlm.models.backoff import BackoffModel
from kaldi_qlm.models.const_arpa import ConstArpa
from kaldi_qlm.models.contract import LanguageModel, Model
from kaldi_qlm.models.devices import CPU, device_named
from kaldi_qlm.models.mikolov import MikolovRnn
from kaldi_qlm.models.store import DESCRIPTION, load_trained


def load_model(location: str | Path, device: str = "cpu") -> Model:
    """One of our model directories, an ARPA file, or a model of Mikolov's rnnlm: its directory or its file."""
    place, model = device_named(device), _load(Path(location))
    if place is not CPU:
        model.move_to(place)
    return model


def load_language_model(location: str | Path, device: str = "cpu") -> LanguageModel:
    """The same, for work that needs the probability of each symbol."""
    if not isinstance(model := load_model(location, device), LanguageModel):
        raise InputError(f"{location}: this model ranks whole sentences and has no probabilities; use `score`")
    return model


def _load(path: Path) -> Model:
    if not path.exists():
        raise InputError(f"{path}: there is no such model; make one with `kaldi-qlm train`")
    if not path.is_dir():
        if path.is_file() and is_rnnlm_file(path):
            return MikolovRnn(read_rnnlm(path), {})
        ngrams = read_arpa(path)
        with located(path):
            return BackoffModel.from_arpa(ngrams)
    if (path / DESCRIPTION).is_file():
        return load_trained(path)
    if (path / "final.raw").exists() or (path / "special_symbol_opts.txt").exists():
        raise InputError(f"{path}: this is an nnet3 RNNLM, which is not supported; use rnnlm/lmrescore_pruned.sh")
    if (path / "rnnlm.nnet").exists():
        raise InputError(f"{path}: this is a faster-rnnlm model, which is not supported; use steps/rnnlmrescore.sh")
    if (path / "rnnlm").is_file():
        unknown = path / "unk.probs"
        return MikolovRnn(
            read_rnnlm(path / "rnnlm"), dict(read_table(unknown, decode_float)) if unknown.exists() else {}
        )
    raise InputError(f"{path}: this is not a model directory: it has neither {DESCRIPTION} nor an rnnlm file")


def old_lms_in(lang: Path) -> list[Path]:
    return [path for path in (lang / "G.fst", lang / "G.carpa") if path.exists()]


def find_old_lm(lang: Path) -> Path:
    found = old_lms_in(lang)
    if not found:
        raise InputError(f"{lang}: there is neither G.fst nor G.carpa here; name the lattices' LM with --old-lm")
    if len(found) > 1:
        raise InputError(
            f"{lang}: it has both G.fst and G.carpa; say which is in the lattices with --old-lm "
            "(G.fst after decoding, G.carpa after steps/lmrescore_const_arpa.sh)"
        )
    return found[0]


def load_old_lm(path: Path, words: SymbolTable, phi: bool = False) -> LanguageModel:
    """A *.fst, a *.carpa or an ARPA file. Unless `phi`, back-off is an epsilon, as it was to the decoder."""
    name = path.name.removesuffix(".gz")
    if name.endswith(".carpa"):
        trie = read_carpa(path)
        with located(path):
            return ConstArpa(trie, words)
    content = read_grammar(path) if name.endswith(".fst") else read_arpa(path)
    with located(path):
        if isinstance(content, Ngrams):
            return BackoffModel.from_arpa(content, phi)
        return BackoffModel(content, words, phi)
