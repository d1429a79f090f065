## Unpacking quantised values.
#include "quantised/blocks.mako"

## A value, vector or pack, from a `column` of a row of `width`.
inline auto values_at(typename V, const uint8_t *row, const index_t column, const index_t width)
{
    return dequantise(V, block_of(row, column), place_in_block(column), width);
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

// Values from place `at` of a ${k.p.quantised.format.name} ${"block" if k.p.quantised.format.values else "row"}.
V dequantise(typename V, const uint8_t *block, const uint32_t at, const index_t width)
{
<% own = k.p.quantised.format %>
    const uint8_t *floats = BLOCK_VALUES > 0 ? block : block + width / FORMAT.unit;
% for name, factor in zip(("scale", "bias"), own.factors):
    % if factor.times:
<% count = own.values // factor.every // (2 if factor.later else 1) %>
    const uint32_t ${name}_number = at / ${factor.every}${f" % {count}" if factor.later else ""};
    const int ${name}_times = ${bool(factor.later)} && at >= ${count * factor.every}
        ? ${self.number(factor.later or factor.times, "int", f"{name}_number", count)}
        : ${self.number(factor.times, "int", f"{name}_number", count)};
    const float ${name} = float_at(${factor.dtype}, floats + ${factor.offset}) * ${"-" * factor.is_negated}${name}_times;
    % else:
    const float ${name} = float_at(${factor.dtype}, floats + ${factor.offset});
    % endif
% endfor
    if (ON_CPU) {
        return value_of((V)code_at(like(V, int), 0));
    } else {
        V values;
        #pragma unroll
        for (int m = 0; m < lanes(V); ++m) {
            values.at[m] = value_of((float)code_at(int, m));
        }
        return values;
    }
}

inline auto value_of(auto code)
{
    return FORMAT.bias ? scale * code + bias : scale * code;
}

## The code that is `m` places past `at`, or a vector of them, less the format's zero.
inline W code_at(typename W, const int m)
{
    return ${self.number(k.p.quantised.format.codes, "W", "at", k.p.quantised.format.values, "m", "lanes(V)")} - FORMAT.zero;
}

<%def name="number(parts, kind, n, count, m=0, together=1)">(
% for bits in parts:
    ${"|" * (not loop.first)} bits_at(${kind}, ${bits}, ${n}, ${count}, ${m}, ${together}) << ${sum(lower.width for lower in parts[: loop.index])}
% endfor
)</%def>

## Some `bits` of the number that is `m` past `n`, or of a vector of numbers. `n` is a multiple of
## the `together` that are taken, so `m` moves its byte and its shift on its own.
inline W bits_at(typename W, constexpr auto bits, auto n, constexpr int count, const int m, constexpr int together)
{
    return bits.width == 8 ? bytes_at(W, bits, first_byte(bits, n, count), m, together)
        : (lanes(W) > 1 && bits.run == 1
            ? spread(W, bits.width, first_byte(bits, n, count))
            : bytes_at(W, bits, first_byte(bits, n, count), byte_of(bits, m, count), together))
            >> (int)(bits.skip + (together >= bits.per_byte && bits.run == 1 ? 0 : shift_of(bits, n))
                     + (bits.run >= together ? 0 : shift_of(bits, m)))
            & ((1 << bits.width) - 1);
}

## The byte that is `m` past `first`, or a vector of them. Neighbours come from one load.
inline W bytes_at(typename W, constexpr auto bits, const uint8_t *first, const int m, constexpr int together)
{
    return GRAIN(bits, together) == 1 ? (bits.is_signed ? load(W, (const int8_t *)first + m) : load(W, first + m))
        : bits.is_signed ? (int8_t)shifted_word(first, m, GRAIN(bits, together))
        : (uint8_t)shifted_word(first, m, GRAIN(bits, together));
}

#define GRAIN ${k.p.quantised.grain}

inline auto shifted_word(const uint8_t *first, const int m, constexpr int size)
{
    return word_at(first + m / size * size, size) >> m % size * 8;
}

inline auto first_byte(constexpr auto bits, auto n, constexpr int count)
{
    return block + bits.offset + byte_of(bits, n, count);
}

// Each lane starts with the next few bits.
W spread(typename W, constexpr int width, const uint8_t *bytes)
{
    const int count = lanes(W) * width / 8;
    const W first = (W)(int)word_at(bytes, max(min(count, 4), 1));
    const W words = count <= 4 ? first : (W){LANE * width} < 32 ? first : (W)(int)word_at(bytes + 4, 4);
    return words >> (W){LANE * width % 32};
}

## Of 1, 2 or 4 bytes.
inline auto word_at(const uint8_t *bytes, constexpr int count)
{
    return count == 1 ? (uint32_t)bytes[0]
        : ALIGNMENT < count ? unaligned_word(bytes, count)
        : count == 2 ? (uint32_t)*(const uint16_t *)bytes : *(const uint32_t *)bytes;
}

uint32_t unaligned_word(const uint8_t *bytes, constexpr int count)
{
    return count == 2 ? bytes[0] | bytes[1] << 8 : bytes[0] | bytes[1] << 8 | bytes[2] << 16 | (uint32_t)bytes[3] << 24;
}

inline float float_at(typename F, const uint8_t *bytes)
{
    return is_half(F) ? from_float16((bits16_t)word_at(bytes, 2)) : bit_cast(float, word_at(bytes, 4));
}
