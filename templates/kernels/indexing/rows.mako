## What every gather and scatter shares. It moves OUTER x POSITIONS x INNER elements. The index at
## each position names one of LENGTH rows in the data, and in a scatter's output.
#include "indexing/common.mako"

#define OUTER ${k.p.outer.size}
#define POSITIONS ${k.p.positions.size}
#define INNER ${k.p.inner.size}
#define LENGTH ${k.p.length}
## The elements that one index picks.
#define SLICE ${k.p.slice_size}
## Whether each element has an index of its own. If not, one picks a whole slice.
#define BY_ELEMENT ${k.p.by_element}
## Whether slices have other indices at each place in OUTER.
#define IS_BATCHED ${k.p.is_batched}
## From one row to the next.
#define DATA_STRIDE ${k.p.axis_stride["data"]}
#define OUT_STRIDE ${k.p.axis_stride["out"]}

## These each give a place, from its number. Its fields are its offsets in `data`, `out`, `indices`
## and `updates`, and its coordinates `outer`, `position` and `column`. In a tensor that has rows, the
## offset is in row 0. An entry is one index: an element if BY_ELEMENT, and else a position,
## of each place in OUTER if IS_BATCHED.
#define ELEMENT ${k.p.element}
#define POSITION ${k.p.position}
#define ENTRY ${k.p.entry}
## The same, from those three coordinates.
#define PLACE ${k.p.place}
## A cell is one of the OUTER x LENGTH x INNER that could be picked. Its offsets include its row.
#define CELL ${k.p.cell}

inline index_t cell_of(auto at, const index_t row)
{
    return (at.outer * LENGTH + row) * INNER + at.column;
}

## The number of an entry's destination.
inline index_t key_of(auto at, const index_t row)
{
    return BY_ELEMENT ? cell_of(at, row) : IS_BATCHED ? at.outer * LENGTH + row : row;
}

## The row that the index at `offset` names, or one below 0.
inline index_t row_at(const index_t offset)
{
    return row_of(read_index(offset));
}

## The two halves of `row_at`, so that several reads can be in flight. Reading a tuple gives its row at once.
inline auto read_index(const index_t offset)
{
% if k.p.tuples:
    return locate(&indices[offset], ${k.p.tuples.first_row}(offset),
    % for size in k.p.tuples.sizes.values():
                  ${size},
    % endfor
    );
% else:
    return indices[offset];
% endif
}

inline index_t row_of(auto index)
{
    return ${k.p.tuples} ? index : row_named(index, LENGTH);
}

// The row that a tuple names, counted from `first`; or -1 if any coordinate is out of range.
index_t locate(const T *tuple, const index_t first,
% for name in k.p.tuples.sizes:
               const index_t ${name},
% endfor
    )
{
    index_t row = 0;
    bool bad = false, is_ignored = false;
% for n in range(len(k.p.tuples.lengths)):
    if (${n == 0 or "size" not in k.p.tuples.sizes} || size > ${n}) {
        const index_t at${n} = resolve(tuple[apart * ${n}], length${n});
        bad |= at${n} < 0;
        if (IGNORES) {
            is_ignored |= tuple[apart * ${n}] == IGNORED_INDEX;
        }
        row = ${k.p.tuples.steps} ? row + at${n} * step${n} : row * length${n} + at${n};
    }
% endfor
    return IGNORES && is_ignored ? IGNORED_ROW : bad ? -1 : first + row;
}
