## Packing a block of values. V is a float, or a vector of them.
#include "quantised/blocks.mako"

// Fits a ${k.p.quantised.format.name} block to its values.
void quantise(uint8_t *block, const V *values)
{
<% own = k.p.quantised.format %>
    const int parts = BLOCK_VALUES / lanes(V);
% if own.bias:
    V low = values[0], high = values[0];
    #pragma unroll
    for (int n = 1; n < parts; ++n) {
        low = min(low, values[n]);
        high = max(high, values[n]);
    }
    const float bias = least_lane(low), scale = (greatest_lane(high) - bias) / FORMAT.greatest_code;
    put_half(block + FORMAT.bias.offset, bias);
% elif own.is_signed:
    const float size = greatest_size(values), scale = size / FORMAT.greatest_code;
% else:
    const float scale = first_of_size(values, greatest_size(values)) / -FORMAT.zero;
% endif
    put_half(block + FORMAT.scale.offset, scale);

% if own.is_signed:
    // A little too large, so that halves round away from zero.
    const float inverse = size == 0 ? 0 : ${own.greatest_code * (1 + 2**-22)} / size;
% else:
    const float inverse = scale == 0 ? 0 : 1 / scale;
% endif
    like(V, int) codes[parts];
    #pragma unroll
    for (int n = 0; n < parts; ++n) {
        codes[n] = code_of((FORMAT.bias ? values[n] - bias : values[n]) * inverse);
    }
% for _, bits, position in own.code_parts:
    put_bits(V, ${bits}, ${position});
% endfor
}

// The code that is nearest to so many times the scale. Any value has one, NaN too.
like(V, int) code_of(const V steps)
{
    if (FORMAT.is_signed) {
        return bits_of(steps + 12582912.0);  // the sum rounds, and its last bits are the code
    } else {
        const V nudged = steps + ${k.p.quantised.format.zero + 0.5};
        const V raised = nudged > 0 ? nudged : 0;
        return raised < FORMAT.greatest_code ? raised : FORMAT.greatest_code;
    }
}

## Stores the `bits` of all `codes`, which have them at `position`.
inline void put_bits(typename V, constexpr auto bits, constexpr int position)
{
    if (bits.run == 1 && bits.per_byte > 1) {
        typedef like(V, uint32_t) words_t;
        const int word_parts = 32 / bits.width / lanes(V);
        #pragma unroll
        for (int word = 0; word < BLOCK_VALUES * bits.width / 32; ++word) {
            words_t gathered = 0;
            #pragma unroll
            for (int n = 0; n < word_parts; ++n) {
                const words_t part = part_of(codes[word * word_parts + n], bits, position);
                gathered |= part << (words_t){LANE * bits.width} << (uint32_t)(n * lanes(V) * bits.width);
            }
            put_word(block + bits.offset + word * 4, merged_lanes(gathered));
        }
    } else {
        #pragma unroll
        for (int byte = 0; byte < BLOCK_VALUES / bits.per_byte; byte += lanes(V)) {
            const int first = bits.per_byte == 1 || bits.run * bits.per_byte == BLOCK_VALUES ? byte
                : byte / bits.run * bits.run * bits.per_byte + byte % bits.run;
            like(V, int) gathered = part_of(codes[first / lanes(V)], bits, position);
            #pragma unroll
            for (int turn = 1; turn < bits.per_byte; ++turn) {
                gathered |= part_of(codes[(first + turn * bits.run) / lanes(V)], bits, position) << turn * bits.width;
            }
            store(block + bits.offset + byte, gathered);
        }
    }
}

inline auto part_of(auto code, constexpr auto bits, constexpr int position)
{
    return bits.width == FORMAT.code_bits ? code : code >> position & ((1 << bits.width) - 1);
}

// Sizes order as their bits do, with NaN above all.
float greatest_size(const V *values)
{
    like(V, int) sizes = bits_of(fabs(values[0]));
    #pragma unroll
    for (int n = 1; n < BLOCK_VALUES / lanes(V); ++n) {
        sizes = max(sizes, (like(V, int))bits_of(fabs(values[n])));
    }
    return bit_cast(float, (uint32_t)greatest_lane(sizes));
}

// That size, with the sign of the first value to have it.
float first_of_size(const V *values, const float size)
{
    like(V, int) first = 2 * BLOCK_VALUES;  // twice its place, plus its sign bit
    #pragma unroll
    for (int n = BLOCK_VALUES / lanes(V) - 1; n >= 0; --n) {
        const like(V, int) sign = bits_of(values[n]) >> 31;
        first = fabs(values[n]) == size ? (like(V, int)){2 * LANE} + 2 * lanes(V) * n + sign : first;
    }
    return bit_cast(float, bits_of(size) | (uint32_t)least_lane(first) << 31);
}

inline auto bits_of(const V value)
{
    return bit_cast(like(V, uint32_t), value);
}

inline auto least_lane(auto all)
{
    return lanes(all) == 1 ? all : min_of_lanes(all);
}

lane_of(V) min_of_lanes(const V all)
{
    return least_lane(min(lo(all), hi(all)));
}

inline auto greatest_lane(auto all)
{
    return lanes(all) == 1 ? all : max_of_lanes(all);
}

lane_of(V) max_of_lanes(const V all)
{
    if (lanes(V) == 4) {
        // Two lanes would be compared as scalars, far from where they are needed.
        const V pairs = max(evens(all, all), odds(all, all));
        return lane_at(max(evens(pairs, pairs), odds(pairs, pairs)), 0);
    } else {
        return greatest_lane(max(lo(all), hi(all)));
    }
}

inline auto merged_lanes(auto all)
{
    return lanes(all) == 1 ? all : or_of_lanes(all);
}

lane_of(V) or_of_lanes(const V all)
{
    return merged_lanes(lo(all) | hi(all));
}

void put_half(uint8_t *bytes, const float value)
{
    const bits16_t bits = to_float16(value);
    bytes[0] = bits;
    bytes[1] = bits >> 8;
}

void put_word(uint8_t *bytes, const uint32_t word)
{
    #pragma unroll
    for (int n = 0; n < 4; ++n) {
        bytes[n] = word >> n * 8;
    }
}
