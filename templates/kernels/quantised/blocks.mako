## Where things lie in a row of `k.p.quantised`. ops/quantised/formats.py describes the formats.

#define IS_QUANTISED ${bool(k.p.quantised)}
#define FORMAT ${k.p.quantised.format}
## It is 0 if a whole row is one block.
#define BLOCK_VALUES FORMAT.values
#define BLOCK_BYTES FORMAT.unit_bytes
## That every block is known to have.
#define ALIGNMENT ${k.p.quantised.alignment}

## The block that holds a column, and that column's place in it.
inline auto block_of(auto row, const index_t column)
{
    return BLOCK_VALUES == 0 ? row : row + column / BLOCK_VALUES * BLOCK_BYTES;
}

inline index_t place_in_block(const index_t column)
{
    return BLOCK_VALUES == 0 ? column : column % BLOCK_VALUES;
}

## Of number `n` of some `count`: the byte that has these `bits` of it, and where they start there.
inline auto byte_of(constexpr auto bits, auto n, constexpr int count)
{
    return bits.per_byte == 1 ? n
        : (count > 0 && count <= bits.run * bits.per_byte ? 0 : n / (bits.run * bits.per_byte) * bits.run)
            + (bits.run == 1 ? 0 : n % bits.run);
}

inline auto shift_of(constexpr auto bits, auto n)
{
    return bits.per_byte == 1 ? 0 : n / bits.run % bits.per_byte * bits.width;
}
