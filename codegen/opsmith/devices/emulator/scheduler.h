// Runs a grid on one host thread: a block at a time, with a fiber for each thread that waits.
#pragma once

#include <string>

#include "abi.h"

namespace emulator {

extern Thread running;

// Returns what went wrong, or nothing.
std::string run_grid(const Entry &kernel, Index grid, Index block, void **parameters);

}  // namespace emulator
