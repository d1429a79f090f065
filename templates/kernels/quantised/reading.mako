## Unpacking quantised values. V is a value, a vector or a pack, and starts at a multiple of its lanes.
#include "quantised/blocks.mako"

## From a `column` of a row of `width`.
inline auto values_at(typename V, const uint8_t *row, const index_t column, const index_t width)
{
    return BLOCK_VALUES > 0 ? dequantise(V, block_of(row, column), column % BLOCK_VALUES)
        : dequantise(V, row, column, row + width / FORMAT.unit);
}

## On a CPU: prefetches what about `count` values need, from a `column` of a row of `width`.
inline void fetch_values(const uint8_t *row, const index_t column, constexpr int count, const index_t width)
{
    fetch_row(row + column / FORMAT.unit * BLOCK_BYTES, ceil_div(min(count, width), FORMAT.unit) * BLOCK_BYTES);
    if (BLOCK_VALUES == 0) {
        prefetch_far(row + FORMAT.row_bytes(width) - 1);
    }
}

// Unpacks from place `at` of a ${k.p.quantised.format.name} ${"block" if k.p.quantised.format.values else "row"}.
V dequantise(typename V, const uint8_t *block,
% if k.p.quantised.format.values:
             const int at)
% else:
             const index_t at, const uint8_t *factors)
% endif
{
<% own = k.p.quantised.format %>
% for name, factor in zip(("scale", "bias"), own.factors):
    % if factor.times:
<% count = own.values // factor.every // len(factor.layouts) %>
        % if loop.first:
    const int group = at / ${factor.every};
        % endif
    const int ${name}_times = ${bool(factor.later)} && group >= ${count}
        ? ${self.number(factor.layouts[-1], f"group - {count}", count)}
        : ${self.number(factor.layouts[0], "group", count)};
    % endif
    const float ${name} = ${"-" * factor.is_negated}float_at(${factor.dtype}, ${"block" if own.values else "factors"} + ${factor.offset})${f" * {name}_times" * bool(factor.times)};
% endfor
% for name, bits, _ in own.code_parts:
    const uint8_t *${name}_bytes = &block[${bits.offset} + ${bits.byte}(at, BLOCK_VALUES)];
    const int ${name}_shift = ${bits.skip} + (${bits.run == 1} && lanes(V) >= ${bits.per_byte} ? 0 : ${bits.shift}(at, BLOCK_VALUES));
% endfor
    if (ON_CPU) {
        <%self:unpacked kind="like(V, int)" m="0">return</%self:unpacked>
    } else {
        V values;
        #pragma unroll
        for (int m = 0; m < lanes(V); ++m) {
            <%self:unpacked kind="int" m="m">values.at[m] =</%self:unpacked>
        }
        return values;
    }
}

## One of a block's small whole numbers.
<%def name="number(parts, n, count)">(
% for bits, position in parts:
    ${"|" * (not loop.first)} field(${bits}, (${"int8_t" if bits.is_signed else "uint8_t"})block[${bits.offset} + ${bits.byte}(${n}, ${count})], ${bits.skip} + ${bits.shift}(${n}, ${count})) << ${position}
% endfor
)</%def>

## Hands its body the value that is `m` places past `at`, or a vector of them.
<%def name="unpacked(kind, m)">
<% parts = k.p.quantised.format.code_parts %>
% for name, bits, _ in parts:
    const ${kind} ${name} = part_at(${kind}, ${bits}, ${name}_bytes, ${name}_shift, ${m}, lanes(V));
% endfor
    const like(${kind}, float) steps = (${" | ".join(f"{name} << {position}" for name, _, position in parts)}) - FORMAT.zero;
    ${caller.body()} FORMAT.bias ? scale * steps + bias : scale * steps;
</%def>

## Some `bits` of a code or a vector of codes: number `m` of the `together` that start at `bytes`.
inline W part_at(typename W, constexpr auto bits, const uint8_t *bytes, const int shift, const int m, constexpr int together)
{
    return lanes(W) > 1 && bits.run == 1 && bits.per_byte > 1
        ? (spread(W, bits.width, bytes) >> shift) & ((1 << bits.width) - 1)
        : field(bits, bytes_at(W, bits, bytes, bits.byte(m, together), together), shift + bits.shift(m, together));
}

## The `bits` of a byte, from `shift` on.
inline auto field(constexpr auto bits, auto byte, const int shift)
{
    return is_baked(shift) && shift + bits.width == 8 ? byte >> shift : (byte >> shift) & ((1 << bits.width) - 1);
}

inline W bytes_at(typename W, constexpr auto bits, const uint8_t *bytes, const int n, constexpr int together)
{
    return GRAIN(bits, together) == 1 ? (bits.is_signed ? load(W, (const int8_t *)bytes + n) : load(W, bytes + n))
        : bits.is_signed ? (int8_t)byte_at(bytes, n, GRAIN(bits, together)) : byte_at(bytes, n, GRAIN(bits, together));
}

#define GRAIN ${k.p.quantised.grain}

// Byte `n`, out of a whole word. Its neighbours then share one load.
uint8_t byte_at(const uint8_t *bytes, const int n, constexpr int size)
{
    return word_at(bytes + n / size * size, size) >> n % size * 8;
}

// Each lane starts with the next few bits.
W spread(typename W, constexpr int width, const uint8_t *bytes)
{
    const int count = lanes(W) * width / 8;
    const W first = (int)word_at(bytes, max(min(count, 4), 1));
    return (count <= 4 ? first : (W){LANE * width} < 32 ? first : (W)(int)word_at(bytes + 4, 4)) >> (W){LANE * width % 32};
}

## Of 1, 2 or 4 bytes.
inline auto word_at(const uint8_t *bytes, constexpr int count)
{
    return count == 1 ? bytes[0]
        : ALIGNMENT < count ? (count == 2 ? two_bytes(bytes) : four_bytes(bytes))
        : count == 2 ? *(const uint16_t *)bytes : *(const uint32_t *)bytes;
}

uint16_t two_bytes(const uint8_t *bytes)
{
    return bytes[0] | bytes[1] << 8;
}

uint32_t four_bytes(const uint8_t *bytes)
{
    return bytes[0] | bytes[1] << 8 | bytes[2] << 16 | (uint32_t)bytes[3] << 24;
}

inline float float_at(typename F, const uint8_t *bytes)
{
    return is_half(F) ? from_float16((bits16_t)word_at(bytes, 2)) : bit_cast(float, word_at(bytes, 4));
}

## Clears the `count` packs of `values` whose `rows` are below 0.
inline void zero_where_missing(P *values, const index_t *rows, constexpr int count)
{
    #pragma unroll
    for (int n = 0; n < count; ++n) {
        if (rows[n] < 0) {
            values[n] = 0;
        }
    }
}
