"""A decoder's text: its tokenizer, and the tokens of its golden test."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from tokenizers import CompiledTokenizer, Tokenizer

from kernwright.networks import samples
from kernwright.networks.graph import Array, ModelError
from kernwright.networks.huggingface.config import FILE, read_json
from kernwright.operators.spec.network import NetworkEntry
from kernwright.targets import BACKENDS

_TEST_TOKENS = 131
"""So many tokens make a full pass of a prompt, one that is not full, and a single token."""
_TEXT = (
    "The old lighthouse stands on a rock at the mouth of the river. For more than a hundred years its keepers climbed "
    "the stairs every evening to light the lamp, and wrote down the weather and the ships that passed. In 1962 the "
    "lamp was made automatic, and the last keeper moved to the village with his family. Today the building is a small "
    "museum. Visitors can read the old books, look at the great lens, and learn how sailors found their way home "
    "before there were satellites. On a clear day you can see the islands from the top, and in winter the waves "
    "sometimes reach the windows of the first floor. "
)


def tokenizer_of(folder: Path) -> CompiledTokenizer:
    path = folder / "tokenizer.json"
    try:
        return Tokenizer.from_file(str(path)).compile()
    except Exception as error:  # The library raises no narrower class.
        raise ModelError(f"cannot read {path.as_posix()}: {error}") from None


def stop_tokens(folder: Path) -> set[int]:
    """Return the tokens that end a text."""
    files = [folder / name for name in (FILE, "generation_config.json") if (folder / name).exists()]
    given = [read_json(file).get("eos_token_id") for file in files]
    return {token for it in given for token in (it if isinstance(it, list) else [it]) if isinstance(token, int)}


def for_test(entry: NetworkEntry, root: Path, vocabulary: int) -> list[Array]:
    """Return each sample's tokens, or else those of an English text, or seeded ones if there is no tokenizer."""
    if entry.samples:
        return [_sample(root / name, entry.context, vocabulary) for name in entry.samples]
    count, folder = min(_TEST_TOKENS, entry.context), root / entry.model
    if not (folder / "tokenizer.json").exists():
        return [np.random.default_rng(0).integers(0, vocabulary, count, np.int32)]
    ids = np.resize(
        np.array(tokenizer_of(folder).encode(_TEXT * 2, padding=None, truncation=None).ids, np.int32), count
    )
    if ids.max() >= vocabulary:
        raise ModelError(f"tokenizer.json gives the token {ids.max():,}, and {FILE} has a vocab_size of {vocabulary:,}")
    return [ids]


def simulated(entry: NetworkEntry, passes: Sequence[int]) -> int:
    """Return how many of a test's tokens are run. qemu is slow, so on Hexagon our own text takes each pass once."""
    return sum(passes) if BACKENDS[entry.target] == "hexagon" and not entry.samples else entry.context


def _sample(path: Path, context: int, vocabulary: int) -> Array:
    ids = samples.arrays_in(path).get("input_ids", np.zeros(0)).squeeze()
    if ids.ndim > 1 or ids.dtype.kind not in "iu" or not 1 <= ids.size <= context:
        raise ModelError(f"the sample {path} needs input_ids, a list of 1 to {context:,} integers")
    if not 0 <= ids.min() <= ids.max() < vocabulary:
        raise ModelError(f"the sample {path} has input_ids outside 0 to {vocabulary - 1:,}")
    return ids.reshape(-1).astype(np.int32)
