"""What can be set in an augmentation."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, get_args

from kaldi_qlm.errors import InputError

Method = Literal["interference", "no-interference", "density", "mixup"]
Product = Literal["elementwise", "signed", "matrix"]
Pairs = Literal["any", "within", "across"]
Lengths = Literal["stretch", "pad"]


@dataclass(frozen=True)
class Mixing:
    method: Method = "interference"
    # How a sample is squared. By default "matrix" for density matrices, and "elementwise" for the rest.
    product: Product | None = None
    # The first sample's part of the label: the paper's λ², or λ itself for mix-up. At 1 it has no partner.
    shares: Sequence[float] = (1.0, 0.2, 0.5, 0.8)
    # Whether a partner is of any class, of the same class or of another.
    pairs: Pairs = "any"
    # Stretch the partner to the first sample's length, or pad the shorter of the two with zeros.
    lengths: Lengths = "stretch"

    def __post_init__(self) -> None:
        if self.product is None:
            object.__setattr__(self, "product", "matrix" if self.method == "density" else "elementwise")
        for name, choices in {"method": Method, "product": Product, "pairs": Pairs, "lengths": Lengths}.items():
            if (choice := getattr(self, name)) not in get_args(choices):
                raise InputError(f"{name} cannot be '{choice}'; choose from {', '.join(get_args(choices))}")
        if not (len(self.shares) and all(0 <= share <= 1 for share in self.shares)):
            raise InputError(f"the shares must be one or more numbers from 0 to 1, not {list(self.shares)}")
