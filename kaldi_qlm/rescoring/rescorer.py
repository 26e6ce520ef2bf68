"""Rescoring a stream of lattices: check each, find the old LM's costs, run the models, weigh them in."""

import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import cast

import numpy as np

from kaldi_qlm import limits
from kaldi_qlm.batching import batches, parallel_map
from kaldi_qlm.errors import InputError, located
from kaldi_qlm.formats.decodes import Entry
from kaldi_qlm.formats.lattices import Utterance
from kaldi_qlm.formats.symbols import read_words
from kaldi_qlm.lattice import Lattice, ordered, prune
from kaldi_qlm.lattice.nbest import list_size
from kaldi_qlm.models.contract import LanguageModel, Model
from kaldi_qlm.models.loading import find_old_lm, load_model, load_old_lm
from kaldi_qlm.rescoring.composition import compose
from kaldi_qlm.rescoring.labels import LabelledModel
from kaldi_qlm.rescoring.nbest import score_nbest
from kaldi_qlm.rescoring.options import Options
from kaldi_qlm.rescoring.presence import check_presence
from kaldi_qlm.rescoring.search import search
from kaldi_qlm.rescoring.weighting import Weighting

OnFailure = Callable[[Entry, str], None]

# Lattices are searched together until they have this many arcs. Each N-best path counts as a fraction of one.
_BATCH_ARCS = 35_000
_PATHS_PER_ARC = 4
_NO_POOL = np.empty(0, np.int32)


@dataclass
class _Item:
    """A lattice on its way through. It stops at its first failure."""

    place: str
    lattice: Lattice
    failure: str | None = None

    def step(self, work: Callable[[Lattice], Lattice]) -> None:
        try:
            self.lattice = work(self.lattice)
        except InputError as error:
            self.failure = str(error)


class Rescorer:
    """Holds LANG and the models, each a path or an object, for any number of lattices."""

    def __init__(
        self,
        lang: str | Path,
        models: Sequence[str | Path | Model],
        weighting: Weighting | None = None,
        options: Options | None = None,
    ) -> None:
        if isinstance(models, str):
            raise InputError(f"the models are a list, as in ['{models}']")
        self.lang, self.options = Path(lang), options or Options()
        self.words = read_words(self.lang)
        self.models = [
            LabelledModel(load_model(model, self.options.device), self.words, str(model))
            if isinstance(model, str | Path)
            else LabelledModel(model, self.words, type(model).__name__)
            for model in models
        ]
        self.weighting = (weighting or Weighting(())).completed([labelled.model for labelled in self.models])
        if len(models) != len(self.weighting.weights):
            raise InputError(f"there are {len(models)} models and {len(self.weighting.weights)} weights")

    @cached_property
    def old_lm(self) -> LabelledModel[LanguageModel]:
        """Loaded on first use: lattices that we rescored before bring their own LM costs."""
        path = Path(self.options.old_lm or find_old_lm(self.lang))
        return LabelledModel(load_old_lm(path, self.words, self.options.phi), self.words, str(path), is_old=True)

    def __call__(self, lattices: Iterable[Utterance]) -> Iterator[Utterance]:
        """Stream (key, rescored lattice)."""
        return (entry[:2] for entry in self.rescore(Entry(*utterance) for utterance in lattices))

    def rescore(
        self, entries: Iterable[Entry], are_lists: bool = False, on_failure: OnFailure | None = None
    ) -> Iterator[Entry]:
        """With `on_failure`, a lattice that cannot be rescored is reported there and passed on unchanged.

        Entries that `are_lists` of hypotheses are rescored as such, whole unless the options say otherwise.
        """
        return self._run(entries, are_lists, weigh_in=True, on_failure=on_failure)

    def score(self, entries: Iterable[Entry], are_lists: bool = False) -> Iterator[Entry]:
        """Lattices with their old graph costs, and LM columns for the old LM and each model."""
        return self._run(entries, are_lists, weigh_in=False, on_failure=None)

    def _run(
        self, entries: Iterable[Entry], are_lists: bool, weigh_in: bool, on_failure: OnFailure | None
    ) -> Iterator[Entry]:
        nbest = self.options.nbest or (sys.maxsize if are_lists else None)
        # An N-best list is pruned as it becomes a lattice.
        finish = partial(self._weigh_in, beam=None if nbest else self.options.lattice_beam)

        def size(entry: Entry) -> int:
            # A lattice with few branches cannot fill a long list. An empty one still takes some room.
            branches = entry.lattice.num_arcs - entry.lattice.num_states
            return entry.lattice.num_arcs + min(nbest or 0, branches**2) // _PATHS_PER_ARC + 20

        def work(numbered: tuple[int, list[_Item]]) -> list[_Item]:
            number, items = numbered
            self._find_old_costs(items, nbest, is_first=number == 0)
            if sound := [item for item in items if not item.failure]:
                for item, lattice in zip(sound, self._run_models([i.lattice for i in sound], nbest), strict=True):
                    item.lattice = lattice
                    if weigh_in:
                        item.step(finish)
            return items

        def sent() -> Iterator[list[_Item]]:
            for batch in batches(entries, size, _BATCH_ARCS):
                # Load the old LM now, once, for all the workers to share.
                self._old_lms_for(entry.lattice for entry in batch)
                waiting.append(batch)
                yield [_Item(one.place, replace(one.lattice, alignment_pool=_NO_POOL)) for one in batch]

        # The entries stay here with their transition-ids, which are most of the bytes and which no worker reads.
        waiting: deque[list[Entry]] = deque()
        fork = self.options.fork and self.options.device == "cpu"
        for items in parallel_map(work, enumerate(sent()), self.options.jobs, fork):
            for entry, item in zip(waiting.popleft(), items, strict=True):
                if not item.failure:
                    yield entry._replace(lattice=replace(item.lattice, alignment_pool=entry.lattice.alignment_pool))
                elif on_failure:
                    on_failure(entry, item.failure)
                    yield entry
                else:
                    raise InputError(f"{entry.place}: {item.failure}")

    def _old_lms_for(self, lattices: Iterable[Lattice]) -> list[LabelledModel[LanguageModel]]:
        """The old LM, unless every lattice brings its own costs."""
        return [] if all(lattice.lm.shape[1] for lattice in lattices) else [self.old_lm]

    def _find_old_costs(self, items: list[_Item], nbest: int | None, is_first: bool) -> None:
        models = [*self._old_lms_for(item.lattice for item in items), *self.models]

        def checked(lattice: Lattice) -> Lattice:
            limits.LATTICE.check(lattice.num_arcs)
            lattice = ordered(lattice)
            if nbest:
                list_size(lattice, nbest)
            for model in models:
                model.check(lattice)
            return lattice

        for item in items:
            item.step(checked)
        if not (fresh := [item for item in items if not item.failure and not item.lattice.lm.shape[1]]):
            return
        for item, lattice in zip(fresh, compose([item.lattice for item in fresh], self.old_lm), strict=True):
            item.lattice = lattice
            if not np.isfinite(lattice.lm).all():
                item.failure = f"{self.old_lm.name} does not accept all its paths; give the LANG it was decoded with"
        if is_first and not self.options.trust_old_lm and (sound := [i for i in fresh if not i.failure]):
            with located(f"{sound[0].place} and those after it"):
                check_presence([item.lattice for item in sound], self.old_lm.name)

    def _run_models(self, lattices: list[Lattice], nbest: int | None) -> Iterable[Lattice]:
        if nbest:
            lists = score_nbest(lattices, self.models, self.weighting, nbest)
            return (paths.pruned(self.weighting, self.options.lattice_beam) for paths in lists)
        for labelled in self.models:
            if not isinstance(labelled.model, LanguageModel):
                raise InputError(f"{labelled.name} scores whole sentences only, so it needs N-best rescoring")
        models = cast(list[LabelledModel[LanguageModel]], self.models)
        return search(lattices, models, self.weighting, self.options.beam)

    def _weigh_in(self, lattice: Lattice, beam: float | None) -> Lattice:
        lattice = self.weighting.apply(lattice)
        if beam is not None:
            return prune(lattice, beam, self.weighting.lmwt, self.weighting.penalty)
        return lattice if np.isfinite(lattice.graph).all() else ordered(lattice)
