// Runs a grid on one host thread: a block at a time, with a fiber for each thread that waits.
#pragma once

#include <string>

#include "abi.h"

namespace emulator {

extern Thread running;

// When shuffled, a traced module's threads also change places just before they write.
enum class Order { forward, reverse, shuffled };
extern Order order;
extern unsigned sampled_blocks;  // if not 0, only this many are run, spread over the grid

// Returns what went wrong, or nothing.
std::string run_grid(const Entry &kernel, Index grid, Index block, void **parameters);

}  // namespace emulator
