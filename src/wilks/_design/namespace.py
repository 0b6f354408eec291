"""The caller's constants and functions that a formula names."""

import keyword
import re
from typing import Any

import cloudpickle
from formulaic.transforms import TRANSFORMS

from wilks._warnings import calling_frame

# A name that is not quoted, an attribute, a keyword argument or a placeholder.
_NAME = re.compile(r"""'[^']*'|"[^"]*"|(?<![\w.])(?!_column)([^\W\d]\w*+)(?!\s*=[^=])\s*([(.]?)""")
_COMPREHENSIONS = "<listcomp>", "<dictcomp>", "<setcomp>", "<genexpr>"


class Namespace(dict[str, Any]):
    """Names and their values. It can be pickled though it holds lambdas or modules."""

    def __reduce__(self) -> tuple[Any, ...]:
        return _load, (cloudpickle.dumps(dict(self)),)


def _load(payload: bytes) -> Namespace:
    return Namespace(cloudpickle.loads(payload))


def callers_names(text: str) -> Namespace:
    """What the names in `text` mean where wilks was called.

    formulaic's own functions come first, so that a variable called C or scale breaks no formula.
    """
    found = _NAME.findall(text)
    own = {name for name, applied in found if applied and name in TRANSFORMS}
    wanted = [name for name, _ in found if name and name not in own and not keyword.iskeyword(name)]
    frame = calling_frame()[0] if wanted else None
    if frame is None:
        return Namespace()
    scopes = [frame.f_globals, frame.f_locals]
    # Before Python 3.12 a comprehension has a frame of its own, within the function's.
    while frame.f_code.co_name in _COMPREHENSIONS and (frame := frame.f_back):
        scopes.insert(1, frame.f_locals)
    return Namespace((name, scope[name]) for scope in scopes for name in wanted if name in scope)
