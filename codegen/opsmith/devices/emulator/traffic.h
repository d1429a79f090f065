// Counts how much of each 32-byte sector of some buffers a launch uses.
#pragma once

#include <cstddef>
#include <cstdint>

namespace emulator {

struct Traffic {
    uint64_t warp_used, warp_moved;    // in bytes, taking each warp's request alone
    uint64_t block_used, block_moved;  // taking all of a block's requests together
    uint64_t addresses;                // a hash, which tells whether they depend on the data
};

struct Watched {
    uint64_t start, end;
    Traffic reads, writes;
};

// `site` is the place in the code. A warp's nth visits to one site make one request.
void note_access(unsigned thread, const void *site, uint64_t address, size_t bytes, bool writes);
void end_block();

}  // namespace emulator

extern "C" void emulator_watch(emulator::Watched *buffers, size_t count);
