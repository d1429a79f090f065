#include "direct.h"

#include <dlfcn.h>

#include <cstring>
#include <mutex>

#include "scheduler.h"

using namespace emulator;

extern "C" const Entry *emulator_find(const char *module_path, const char *name)
{
    void *module = dlopen(module_path, RTLD_NOW);
    const auto attach = module ? reinterpret_cast<Attach>(dlsym(module, "emulator_attach")) : nullptr;
    for (const Entry *entry = attach ? attach(&running) : nullptr; entry && entry->name; ++entry) {
        if (std::strcmp(entry->name, name) == 0) {
            return entry;
        }
    }
    return nullptr;
}

extern "C" const char *emulator_refusal(const Entry *kernel, const unsigned *sizes)
{
    const Index grid = {sizes[0], sizes[1], sizes[2]}, block = {sizes[3], sizes[4], sizes[5]};
    const unsigned long long threads = 1ull * block.x * block.y * block.z;
    if (!grid.x || !grid.y || !grid.z || grid.x > 0x7fffffffu || grid.y > 65535 || grid.z > 65535) {
        return "the grid is empty, or over CUDA's limit of (2^31 - 1, 65535, 65535)";
    }
    if (!threads || threads > 1024 || block.z > 64 || threads > kernel->max_threads) {
        return "the block is empty, or over CUDA's limit or the kernel's launch bounds";
    }
    return nullptr;
}

extern "C" const char *emulator_launch(
    const Entry *kernel, const unsigned *sizes, const char *arguments, size_t argument_bytes)
{
    if (const char *refusal = emulator_refusal(kernel, sizes)) {
        return refusal;
    }
    const Index grid = {sizes[0], sizes[1], sizes[2]}, block = {sizes[3], sizes[4], sizes[5]};
    alignas(16) char copy[4096];
    void *parameters[sizeof copy / 4];
    size_t end = 0;
    for (unsigned n = 0; n < kernel->parameter_count && end < sizeof copy; ++n) {
        const size_t size = kernel->parameters[n].size;
        end = (end + size - 1) / size * size + size;
        parameters[n] = copy + end - size;
    }
    if (end != argument_bytes || end >= sizeof copy) {
        return "the arguments do not match the kernel's parameters, or are over 4 KiB";
    }
    std::memcpy(copy, arguments, end);

    static std::mutex one_grid_at_a_time;
    static thread_local std::string failure;
    const std::lock_guard<std::mutex> lock(one_grid_at_a_time);
    failure = run_grid(*kernel, grid, block, parameters);
    return failure.empty() ? nullptr : failure.c_str();
}

extern "C" void emulator_configure(int thread_order, unsigned blocks)
{
    order = static_cast<Order>(thread_order);
    sampled_blocks = blocks;
}
