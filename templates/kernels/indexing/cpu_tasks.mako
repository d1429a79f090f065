## Where a `cpu` task is in each tensor. It has one place in the outer dims, and a tile of WIDTH
## columns: a whole one has COLUMNS. Columns are counted from the tile's first.
#include "cpu.mako"
#include "indexing/rows.mako"

#define COLUMNS ${k.columns}
#define WIDTH ${k.tile.size}
## Some tasks have only a run of SIZE positions.
#define BEGIN ${k.run.start}
#define SIZE ${k.run.size}
#define UNROLL ${k.unroll}
## How many rows or positions ahead a tile's are fetched.
#define LEAD ${k.lead}
## Whether a tensor's columns are neighbours in memory.
#define DENSE_DATA ${k.is_dense("data")}
#define DENSE_OUT ${k.is_dense("out")}
#define DENSE_INDICES ${k.is_dense("indices")}
#define DENSE_UPDATES ${k.is_dense("updates")}
## The numbers of the task's first slice among the entries, and of its row 0 among their keys.
#define FIRST_ENTRY (IS_BATCHED ? ${k.at["outer"]} * POSITIONS : 0)
#define FIRST_KEY (IS_BATCHED ? ${k.at["outer"]} * LENGTH : 0)

inline index_t in_data(const index_t row, const index_t column)
{
    return ${k.base("data")} + row * DATA_STRIDE + column * ${k.p.inner.stride("data")};
}

inline index_t in_indices(const index_t position, const index_t column)
{
    return ${k.base("indices")} + POSITION(position).indices + column * ${k.p.inner.stride("indices")};
}

inline index_t in_updates(const index_t position, const index_t column)
{
    return ${k.base("updates")} + POSITION(position).updates + column * ${k.p.inner.stride("updates")};
}

## `along` is a row of a scatter's output, and a position in a gather's.
inline index_t in_out(const index_t along, const index_t column)
{
    return ${k.base("out")} + (${"out" in k.p.axis_stride} ? along * OUT_STRIDE : POSITION(along).out)
            + column * ${k.p.inner.stride("out")};
}
