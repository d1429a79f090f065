"""The keys that say what an op's indices are."""

from __future__ import annotations

from typing import Annotated, Self

from pydantic import model_validator

from opsmith.dtypes import INT64
from opsmith.errors import BadKeyError
from opsmith.spec import fields, forms
from opsmith.spec.fields import IndexType
from opsmith.spec.keys import StridedKeys


class IndexKeys(StridedKeys):
    index_dtype: IndexType = forms.key(
        INT64,
        "the integer type of the indices, and of any offsets",
        forms.one_or_list(forms.word("int64", "int32")),
    )
    ignore_index: Annotated[int, fields.integer(-(2**63))] | None = forms.key(
        None, "an index that picks nothing, such as -1", {"type": "integer"}
    )

    @model_validator(mode="after")
    def _can_occur(self) -> Self:
        low, high = int(self.index_dtype.least), int(self.index_dtype.greatest)
        if self.ignore_index is not None and not low <= self.ignore_index <= high:
            message = f"no {self.index_dtype} index is {self.ignore_index}"
            raise BadKeyError("ignore_index", f"{message}: use a value from {low} to {high}")
        return self
