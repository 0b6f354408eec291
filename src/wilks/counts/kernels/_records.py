"""Sizes and pointers that Python fills in, and that kernels read through one pointer.

A tuple would be copied at every call of a helper, which costs time both to run and to compile.
"""

import array
import functools
from typing import Any, ClassVar

import numpy as np
from llvmlite import ir
from numba import types
from numba.core.typing import templates
from numba.extending import NativeValue, lower_getattr_generic, models, register_model, unbox

Size = int
Doubles = Any  # a contiguous float64 array, or an address inside one that the record also holds
Indices = Any  # a contiguous int64 array

_WORD = ir.IntType(64)
_KINDS = {
    "Size": types.intp,
    "Doubles": types.CPointer(types.float64),
    "Indices": types.CPointer(types.int64),
}


class RecordType(types.Type):  # type: ignore[misc]
    def __init__(self, name: str, fields: dict[str, Any]) -> None:
        self.fields = fields
        super().__init__(name)


class Record:
    """A subclass declares its fields as `Size`, `Doubles` or `Indices`, in string annotations.

    A field that is None compiles to None, so that Numba prunes the code for it. One that holds
    another record can be passed on to helpers.
    """

    _declared: ClassVar[tuple[tuple[str, str], ...]]  # names and annotations
    address: int

    def __init_subclass__(cls) -> None:
        cls._declared = tuple(cls.__annotations__.items())

    def __init__(self, **values: Any) -> None:
        self.values = values  # Addresses alone would not keep the arrays alive.
        words, absent, inner = array.array("q"), [], []
        for name, _ in self._declared:
            if isinstance(value := values[name], np.ndarray):
                assert value.flags.c_contiguous
                assert value.itemsize == words.itemsize
                value = value.ctypes.data
            elif value is None:
                absent.append(name)
            elif isinstance(value, Record):
                inner.append(value._numba_type_)
                value = value.address
            words.append(value or 0)
        self._words, self.address = words, words.buffer_info()[0]
        title = type(self).__name__
        self._numba_type_: RecordType = _type_of(title, self._declared, tuple(absent), tuple(inner))


@functools.cache
def _type_of(
    title: str, declared: Any, absent: tuple[str, ...], inner: tuple[RecordType, ...]
) -> Any:
    records = iter(inner)
    fields = {
        name: types.none if name in absent else _KINDS.get(kind) or next(records)
        for name, kind in declared
    }
    return RecordType("_".join([title, *absent, *map(str, inner)]), fields)


@register_model(RecordType)
class _Model(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, kind: RecordType) -> None:
        super().__init__(manager, kind, _WORD.as_pointer())


@templates.infer_getattr
class _Fields(templates.AttributeTemplate):  # type: ignore[misc]
    key = RecordType

    def generic_resolve(self, kind: RecordType, name: str) -> Any:
        return kind.fields.get(name)


@lower_getattr_generic(RecordType)  # type: ignore[untyped-decorator]
def _read(context: Any, builder: Any, kind: RecordType, words: Any, name: str) -> Any:
    if kind.fields[name] == types.none:
        return context.get_dummy_value()
    place = builder.gep(words, [_WORD(list(kind.fields).index(name))], inbounds=True)
    field = context.get_value_type(kind.fields[name])
    value = builder.load(builder.bitcast(place, field.as_pointer()))
    value.set_metadata("invariant.load", builder.module.add_metadata([]))
    return value


@unbox(RecordType)  # type: ignore[untyped-decorator]
def _unbox(kind: RecordType, record: Any, c: Any) -> Any:
    address = c.pyapi.object_getattr_string(record, "address")
    words = c.builder.bitcast(c.pyapi.long_as_voidptr(address), _WORD.as_pointer())
    c.pyapi.decref(address)
    return NativeValue(words)
