// The emulator's entry points, for its Python driver and for the stand-in libcuda.
#pragma once

#include <cstddef>

#include "abi.h"

extern "C" const emulator::Entry *emulator_find(const char *module_path, const char *name);

// `sizes` is the grid and then the block. Returns why CUDA would refuse them, or null.
extern "C" const char *emulator_refusal(const emulator::Entry *kernel, const unsigned *sizes);

// Returns what went wrong, or null.
extern "C" const char *emulator_launch(
    const emulator::Entry *kernel, const unsigned *sizes, const char *arguments, size_t argument_bytes);

// See scheduler.h.
extern "C" void emulator_configure(int thread_order, unsigned blocks);
