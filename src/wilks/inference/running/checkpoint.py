"""A file that holds a run's finished replicates.

Format 1 is a NumPy .npz archive, read without pickle, with the arrays `format`, `identity`
(a digest of the data, models and settings), `numbers` (what else must match, such as the fits'
log-likelihoods), `seed`, `values` (a row for each replicate) and `done` (which rows are finished).
Format 2 adds the task's `Anatomy`: `callers`, `callers_numbers`, `own`, `own_numbers` and `source`.
"""

import contextlib
import hashlib
import logging
import os
import time
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from wilks._arrays import Booleans, Floats
from wilks.inference.protocol import extra
from wilks.inference.running.anatomy import Anatomy, dissect
from wilks.inference.running.anatomy import Identity as Identity

FORMAT = 2
# On a flat likelihood, other arithmetic can end a fit this far away. The audit judges such files.
_SAME_FIT = 1e-4
_log = logging.getLogger("wilks")


def identify(*parts: Any) -> Identity:
    """The identity of fits, floats and other plain values, which is the same in every process.

    It is the part of a run that every version of wilks describes alike, and a file with another
    is refused at once. What it leaves out is caught by the task's anatomy and by the audit.
    """
    exact, numbers = list[Any](), list[float]()
    for part in parts:
        if isinstance(part, float):
            numbers.append(part)
        elif hasattr(part, "loglik"):
            fields = extra(part, "digests") or part.fingerprint
            fields = fields if isinstance(fields, tuple) else [fields]
            exact += [field for field in fields if isinstance(field, str | bytes | int)]
            exact.append(extra(part, "signature"))
            numbers += [np.sum(part.loglik), part.n_params, part.n_obs]
        else:
            exact.append(part)
    text = repr((exact, len(numbers)))
    return Identity(hashlib.sha256(text.encode()).hexdigest(), np.array(numbers, np.float64))


@contextlib.contextmanager
def open_checkpoint(
    path: str | os.PathLike[str], identity: Identity, task: Any, hint: str = ""
) -> Iterator["Checkpoint"]:
    """The checkpoint, for this run alone. The system drops the lock if the process dies."""
    import filelock

    target = Path(path).resolve()
    if not target.parent.is_dir() or target.is_dir():
        raise ValueError(f"checkpoint must be a file in an existing folder, not {str(path)!r}.")
    lock = filelock.FileLock(f"{target}.lock")
    try:
        lock.acquire(blocking=False)
    except filelock.Timeout:
        raise ValueError(
            f"The checkpoint {str(path)!r} is in use by another run. Wait for that one to end, or "
            "choose another path."
        ) from None
    try:
        yield Checkpoint(target, identity, dissect(task), hint)
    finally:
        lock.release()


class Checkpoint:
    """Opening it reads what an earlier run left, and refuses a file with another identity."""

    def __init__(self, path: Path, identity: Identity, anatomy: Anatomy, hint: str) -> None:
        self._path, self._identity, self._next_save = path, identity, 0.0
        self.anatomy, self._hint = anatomy, hint
        self.stored_anatomy: Anatomy | None = None
        self.seed: int | None = None
        self.values: Floats = np.zeros(0)
        self.done: Booleans = np.zeros(0, bool)
        if self._path.exists():
            self._read()

    def _read(self) -> None:
        try:
            with self._path.open("rb") as file, np.load(file, allow_pickle=False) as archive:
                if (version := int(archive["format"])) <= FORMAT:
                    identity = self._unpack(archive, version)
        except (zipfile.BadZipFile, EOFError, KeyError, TypeError, ValueError) as error:
            raise self.refusal("is damaged, or is not a wilks checkpoint") from error
        if version > FORMAT:
            raise self.refusal(f"has format {version}, which needs a newer wilks")
        if not identity.matches(self._identity, _SAME_FIT):
            raise self.mismatch()
        _log.info("Resuming from %s, with %d replicates done", self._path, self.done.sum())

    def _unpack(self, archive: Any, version: int) -> Identity:
        self.seed = int(archive["seed"])
        self.values, self.done = archive["values"], archive["done"]
        if self.done.dtype != bool or self.done.shape != (len(self.values),):
            raise ValueError("There is not one flag for each row.")
        if version > 1:
            callers, own = (
                Identity(str(archive[name]), archive[f"{name}_numbers"])
                for name in ("callers", "own")
            )
            self.stored_anatomy = Anatomy(callers, own, str(archive["source"]))
        return Identity(str(archive["identity"]), archive["numbers"])

    def mismatch(self, detail: str = "") -> ValueError:
        refusal = self.refusal(f"belongs to other data, models or settings{detail}")
        return ValueError(f"{refusal} {self._hint}".strip())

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
        if not done.any():
            return
        length = len(done) - int(done[::-1].argmax())
        partial = self._path.with_name(f"{self._path.name}.partial")
        with partial.open("wb") as file:
            np.savez(
                file,
                format=FORMAT,
                identity=self._identity.digest,
                numbers=self._identity.numbers,
                callers=self.anatomy.callers.digest,
                callers_numbers=self.anatomy.callers.numbers,
                own=self.anatomy.own.digest,
                own_numbers=self.anatomy.own.numbers,
                source=self.anatomy.source,
                seed=np.uint64(seed),
                values=values[:length],
                done=done[:length],
            )
            file.flush()
            os.fsync(file.fileno())
        partial.replace(self._path)
