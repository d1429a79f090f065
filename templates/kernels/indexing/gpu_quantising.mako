## The scatter into quantised rows. A block's bytes are stored as WORDS of `word_t`.
#include "gpu.mako"
#include "indexing/updates.mako"
#include "quantised/writing.mako"

typedef ${k.word} word_t;
#define WORDS BLOCK_BYTES / sizeof(word_t)

// Each thread packs one block of ${"an update that won" if k.is_claimed else "an update"}. The group then stores them in order.
kernel quantise_updates()
{
    shared word_t words[GROUP_SIZE * WORDS];
    shared index_t targets[GROUP_SIZE];  // of each thread's block, or -1
    const index_t first = first_element(), i = min(first, COUNT - 1);
    const auto at = ${k.row};
    const index_t row = row_at(at.indices);
    if (row < 0) {
        report(row);
    }
    const bool is_stored = first < COUNT && row >= 0
        && (!${k.is_claimed} || winners[key_of(at, row)] == at.position);
    targets[local_id] = is_stored ? at.out + row * OUT_STRIDE + ${k.at["blocks"]} * BLOCK_BYTES : -1;

    float values[BLOCK_VALUES];
    #pragma unroll
    for (int n = 0; n < BLOCK_VALUES; n += lanes(pack_t)) {
        const index_t column = ${k.at["blocks"]} * BLOCK_VALUES + n;
        const pack_t part = load(pack_t, &UPDATES[at.updates + column * ${k.p.inner.stride("updates")}]);
        #pragma unroll
        for (int m = 0; m < lanes(pack_t); ++m) {
            values[n + m] = part.at[m];
        }
    }
    quantise((uint8_t *)&words[local_id * WORDS], values);
    barrier();

    #pragma unroll
    for (int n = 0; n < WORDS; ++n) {
        const int word = n * GROUP_SIZE + (int)local_id;
        const index_t target = targets[word / WORDS];
        if (target >= 0) {
            ((word_t *)&out[target])[word % WORDS] = words[word];
        }
    }
}
