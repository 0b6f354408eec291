"""A file that holds a run's finished replicates.

Format 1 is a NumPy .npz archive, read without pickle, with the arrays `format` (1), `identity`
(a digest of the data, models and settings), `numbers` (what else must match, such as the fits'
log-likelihoods), `seed`, `values` (a row for each replicate) and `done` (which rows are finished).
"""

import hashlib
import logging
import os
import time
import zipfile
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from wilks._arrays import Booleans, Floats

FORMAT = 1
_log = logging.getLogger("wilks")


class Identity(NamedTuple):
    """What a run is of. Its `numbers` are computed, so they vary a little with CPU and version."""

    digest: str
    numbers: Floats

    def matches(self, other: "Identity") -> bool:
        return self.digest == other.digest and np.allclose(self.numbers, other.numbers, 1e-6, 1e-6)


def identify(*parts: Any) -> Identity:
    """The identity of fits, floats and other plain values, which is the same in every process."""
    exact, numbers = list[Any](), list[float]()
    for part in parts:
        if isinstance(part, float):
            numbers.append(part)
        elif hasattr(part, "loglik"):
            fields = part.fingerprint if isinstance(part.fingerprint, tuple) else [part.fingerprint]
            exact += [field for field in fields if isinstance(field, str | bytes | int)]
            exact.append(getattr(part, "signature", None))
            numbers += [np.sum(part.loglik), part.n_params, part.n_obs]
        else:
            exact.append(part)
    text = repr((exact, len(numbers)))
    return Identity(hashlib.sha256(text.encode()).hexdigest(), np.array(numbers, np.float64))


class Checkpoint:
    """Opening it reads what an earlier run left, and refuses a file that is not this run's."""

    def __init__(self, path: str | os.PathLike[str], identity: Identity) -> None:
        self._path, self._identity, self._next_save = Path(path), identity, 0.0
        self.seed: int | None = None
        self.values: Floats | None = None
        self.done: Booleans = np.zeros(0, bool)
        if not self._path.parent.is_dir() or self._path.is_dir():
            raise ValueError(f"checkpoint must be a file in an existing folder, not {str(path)!r}.")
        if self._path.exists():
            self._read()

    def _read(self) -> None:
        try:
            with self._path.open("rb") as file, np.load(file, allow_pickle=False) as archive:
                if (version := int(archive["format"])) == FORMAT:
                    identity = Identity(str(archive["identity"]), archive["numbers"])
                    self.seed = int(archive["seed"])
                    self.values, self.done = archive["values"], archive["done"]
        except (zipfile.BadZipFile, EOFError, KeyError, TypeError, ValueError) as error:
            raise self.refusal("is damaged, or is not a wilks checkpoint") from error
        if version != FORMAT:
            raise self.refusal(f"has format {version}, which needs a newer wilks")
        if not identity.matches(self._identity):
            raise self.refusal("belongs to other data, models or settings")
        _log.info("Resuming from %s, with %d replicates done", self._path, self.done.sum())

    def refusal(self, fault: str) -> ValueError:
        return ValueError(
            f"The checkpoint {str(self._path)!r} {fault}. It was left untouched: choose another "
            "path, or delete it to start again."
        )

    def save_if_due(self, seed: int, values: Floats, done: Booleans) -> None:
        """About once a second, or less often where writing is slow."""
        if time.monotonic() >= self._next_save:
            began = time.monotonic()
            self.save(seed, values, done)
            self._next_save = time.monotonic() + max(1.0, 20 * (time.monotonic() - began))

    def save(self, seed: int, values: Floats, done: Booleans) -> None:
        """Replace the file in one step, so that a kill leaves the old one or the new."""
        length = len(done) - int(done[::-1].argmax()) if done.any() else 0
        partial = self._path.with_name(f"{self._path.name}.partial")
        with partial.open("wb") as file:
            np.savez(
                file,
                format=FORMAT,
                identity=self._identity.digest,
                numbers=self._identity.numbers,
                seed=np.uint64(seed),
                values=values[:length],
                done=done[:length],
            )
            file.flush()
            os.fsync(file.fileno())
        partial.replace(self._path)
