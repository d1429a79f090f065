## Where things lie in a row of `k.p.quantised`. ops/quantised/formats.py describes the formats.

#define IS_QUANTISED ${bool(k.p.quantised)}
#define FORMAT ${k.p.quantised.format}
## It is 0 if a whole row is one block.
#define BLOCK_VALUES FORMAT.values
#define BLOCK_BYTES FORMAT.unit_bytes
## That every block is known to have.
#define ALIGNMENT ${k.p.quantised.alignment}

## The block that holds a column.
inline auto block_of(auto row, const index_t column)
{
    return row + column / BLOCK_VALUES * BLOCK_BYTES;
}
