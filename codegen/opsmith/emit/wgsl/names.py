"""The names that WGSL keeps, and keeping a function's variables apart from them."""

from __future__ import annotations

from collections.abc import Container

from opsmith.emit.c.tree import Function, Statement, parts_of, statements_in
from opsmith.plan.printing import free_name

_KEYWORDS = """
alias break case const const_assert continue continuing default diagnostic discard else enable false
fn for if let loop override requires return struct switch true var while

abstract active alignas alignof as asm asm_fragment async attribute auto await become binding_array
cast catch class co_await co_return co_yield coherent column_major common compile compile_fragment
concept const_cast consteval constexpr constinit crate debugger decltype delete demote
demote_to_helper do dynamic_cast enum explicit export extends extern external fallthrough filter
final finally friend from fxgroup get goto groupshared highp impl implements import inline
instanceof interface layout lowp macro macro_rules match mediump meta mod module move mut mutable
namespace new nil noexcept noinline nointerpolation non_coherent noncoherent noperspective null
nullptr of operator package packoffset partition pass patch pixelfragment precise precision premerge
priv protected pub public readonly ref regardless register reinterpret_cast require resource
restrict self set shared sizeof smooth snorm static static_assert static_cast std subroutine super
target template this thread_local throw trait try type typedef typeid typename typeof union unless
unorm unsafe unsized use using varying virtual volatile wgsl where while with writeonly yield
"""
_BUILT_IN = "abs all any array atomic bitcast exp floor log max min ptr round select sqrt"
_OURS = "group_id launch local_id sizes workgroup workgroups workspace"
RESERVED = frozenset(f"{_KEYWORDS} {_BUILT_IN} {_OURS}".split())


def allowed(name: str) -> str:
    return name + "_" * (name in RESERVED)


def name_variables(function: Function, taken: Container[str]) -> None:
    """None hides another, an array that the function reaches, or a name that is `taken`."""
    terms = parts_of(x for item in statements_in(function.body) for x in item.terms)
    arrays = {term.value.memory.name for term in terms if term.op == "stored"}

    def wanted(name: str) -> str:
        return f"{name}_at" if name in arrays else allowed(name + "_" * (name in taken))

    def name_block(block: list[Statement], seen: set[str]) -> None:
        for statement in block:
            inside = set(seen) if statement.blocks else seen
            for variable in statement.declared:
                variable.name = free_name(wanted(variable.name), inside)
                inside.add(variable.name)
            for inner in statement.blocks:
                name_block(inner, set(inside))

    own = [parameter for parameter in function.parameters if parameter.size is None]
    for parameter in own:
        parameter.name = wanted(parameter.name)
    name_block(function.body, {parameter.name for parameter in own})
