"""What the package brings to a Kaldi recipe: the `local/` scripts, and a small decode to try it on."""

from pathlib import Path

SCRIPTS = Path(__file__).parent / "local"
DEMO = Path(__file__).parent / "demo"
