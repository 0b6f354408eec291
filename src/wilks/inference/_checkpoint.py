"""A file that holds a run's finished replicates.

Format 1 is a NumPy .npz archive, read without pickle, with the arrays `format` (1), `identity`
(a digest of the data, models and settings), `seed`, `values` (a row for each replicate) and
`done` (which rows are finished).
"""

import hashlib
import logging
import os
import time
import zipfile
from pathlib import Path
from typing import Any

import numpy as np

from wilks._arrays import Booleans, Floats

FORMAT = 1
_log = logging.getLogger("wilks")


def identify(*parts: Any) -> str:
    """A digest of fits and plain values, which is the same in every process."""

    def describe(part: Any) -> Any:
        if not hasattr(part, "loglik"):
            return part
        fields = part.fingerprint if isinstance(part.fingerprint, tuple) else [part.fingerprint]
        return (
            [field for field in fields if isinstance(field, str | bytes | int)],
            f"{np.sum(part.loglik):.9g}",
            part.n_params,
            part.n_obs,
            getattr(part, "signature", None),
        )

    return hashlib.sha256(repr([describe(part) for part in parts]).encode()).hexdigest()


class Checkpoint:
    """Opening it reads what an earlier run left, and refuses a file that is not this run's."""

    def __init__(self, path: str | os.PathLike[str], identity: str) -> None:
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
                    identity, self.seed = str(archive["identity"]), int(archive["seed"])
                    self.values, self.done = archive["values"], archive["done"]
        except (zipfile.BadZipFile, EOFError, KeyError, TypeError, ValueError) as error:
            raise self.refusal("is damaged, or is not a wilks checkpoint") from error
        if version != FORMAT:
            raise self.refusal(f"has format {version}, which needs a newer wilks")
        if identity != self._identity:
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
                identity=self._identity,
                seed=np.uint64(seed),
                values=values[:length],
                done=done[:length],
            )
            file.flush()
            os.fsync(file.fileno())
        partial.replace(self._path)
