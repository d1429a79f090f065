// The stand-in's modules and launches.
//
// A cubin cannot run here, so each function that one holds is looked up by name among the
// emulator's modules, in the folder that OPSMITH_STANDIN_MODULES named when it was loaded.
#include <elf.h>
#include <setjmp.h>
#include <signal.h>

#include <array>
#include <cstring>
#include <filesystem>

#include "direct.h"
#include "libcuda.h"

struct CUfunc_st {
    const emulator::Entry *kernel;
    CUcontext context;
};

struct CUmod_st {
    std::string image, folder;
    CUcontext context;
    std::map<std::string, CUfunc_st> functions;
};

namespace standin {

constexpr size_t kSharedBytes = 48 << 10;
using Sizes = std::array<unsigned, 6>;  // the grid, and then the block

static std::set<CUmodule> modules;

// Where each parameter starts among the packed arguments, and then where they end.
static std::vector<size_t> layout_of(const emulator::Entry *kernel)
{
    std::vector<size_t> starts;
    size_t end = 0;
    for (unsigned n = 0; n < kernel->parameter_count; ++n) {
        const size_t size = kernel->parameters[n].size;
        starts.push_back((end + size - 1) / size * size);
        end = starts.back() + size;
    }
    starts.push_back(end);
    return starts;
}

static std::string packed_arguments(const emulator::Entry *kernel, void **parameters, void **extra)
{
    std::string packed;
    for (const char *bytes = nullptr; extra && *extra != CU_LAUNCH_PARAM_END; extra += 2) {
        if (*extra == CU_LAUNCH_PARAM_BUFFER_POINTER) {
            bytes = static_cast<const char *>(extra[1]);
        } else if (*extra == CU_LAUNCH_PARAM_BUFFER_SIZE && bytes) {
            packed.assign(bytes, *static_cast<size_t *>(extra[1]));
        }
    }
    const std::vector<size_t> starts = layout_of(kernel);
    for (unsigned n = 0; parameters && n < kernel->parameter_count; ++n) {
        packed.resize(starts[n]);
        packed.append(static_cast<const char *>(parameters[n]), kernel->parameters[n].size);
    }
    return packed;
}

// Returns what went wrong, or null. A stray access ends the kernel, and not the process.
static const char *run(const emulator::Entry *kernel, const Sizes &sizes, const std::string &packed, int device)
{
    const std::vector<size_t> starts = layout_of(kernel);
    for (unsigned n = 0; n < kernel->parameter_count; ++n) {
        CUdeviceptr address = 0;
        if (kernel->parameters[n].is_pointer) {
            std::memcpy(&address, &packed[starts[n]], sizeof address);
        }
        if (address && !is_reachable(address, 0, device)) {
            return "a pointer is not to this device's memory";
        }
    }
    static sigjmp_buf escape;
    struct sigaction catching = {}, before;
    catching.sa_handler = [](int) { siglongjmp(escape, 1); };
    const Access access;
    sigaction(SIGSEGV, &catching, &before);
    const char *failure = sigsetjmp(escape, 1)
        ? "it touched an illegal address"
        : emulator_launch(kernel, sizes.data(), packed.data(), packed.size());
    sigaction(SIGSEGV, &before, nullptr);
    return failure;
}

}  // namespace standin

extern "C" {

CUresult cuModuleLoadData(CUmodule *module, const void *image)
{
    ENTER_CONTEXT();
    const auto *header = static_cast<const Elf64_Ehdr *>(image);
    REQUIRE(std::memcmp(image, ELFMAG, SELFMAG) == 0 && header->e_machine == EM_CUDA, INVALID_IMAGE);
    const int built_for = header->e_flags >> 8 & 0xff, device = setting("OPSMITH_STANDIN_ARCH", 80);
    REQUIRE(built_for / 10 == device / 10 && built_for <= device, NO_BINARY_FOR_GPU);
    const char *folder = std::getenv("OPSMITH_STANDIN_MODULES");
    *module = new CUmod_st{std::string(static_cast<const char *>(image), header->e_shoff), folder ? folder : "", stack.back(), {}};
    modules.insert(*module);
    ++live_objects;
    return CUDA_SUCCESS;
}

CUresult cuModuleLoadDataEx(CUmodule *module, const void *image, unsigned count, CUjit_option *options, void **values)
{
    for (unsigned n = 0; n < count; ++n) {
        if (options[n] == CU_JIT_INFO_LOG_BUFFER_SIZE_BYTES || options[n] == CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES) {
            values[n] = nullptr;  // on return, how much of the log was filled
        }
    }
    return cuModuleLoadData(module, image);
}

CUresult cuModuleUnload(CUmodule module)
{
    ENTER();
    REQUIRE(!stack.empty(), INVALID_CONTEXT);
    REQUIRE(modules.erase(module), INVALID_HANDLE);
    delete module;
    --live_objects;
    return CUDA_SUCCESS;
}

CUresult cuModuleGetFunction(CUfunction *function, CUmodule module, const char *name)
{
    ENTER_CONTEXT();
    REQUIRE(modules.count(module), INVALID_HANDLE);
    REQUIRE(module->image.find(".text." + std::string(name) + '\0') != std::string::npos, NOT_FOUND);
    std::error_code ignored;
    for (const auto &file : std::filesystem::directory_iterator(module->folder, ignored)) {
        if (const emulator::Entry *entry = emulator_find(file.path().c_str(), name)) {
            *function = &(module->functions[name] = {entry, module->context});
            return CUDA_SUCCESS;
        }
    }
    return CUDA_ERROR_NOT_FOUND;
}

CUresult cuFuncSetBlockShape(CUfunction, int, int, int)
{
    ENTER();
    return CUDA_SUCCESS;
}

CUresult cuLaunchKernel(CUfunction function, unsigned grid_x, unsigned grid_y, unsigned grid_z,
    unsigned block_x, unsigned block_y, unsigned block_z, unsigned shared_bytes, CUstream stream,
    void **parameters, void **extra)
{
    ENTER_CONTEXT();
    REQUIRE(function && function->context == stack.back(), INVALID_HANDLE);
    REQUIRE(shared_bytes <= kSharedBytes && !parameters != !extra, INVALID_VALUE);
    if (skips_kernels) {
        return CUDA_SUCCESS;
    }
    const emulator::Entry *kernel = function->kernel;
    const Sizes sizes = {grid_x, grid_y, grid_z, block_x, block_y, block_z};
    const std::string packed = packed_arguments(kernel, parameters, extra);
    REQUIRE(!emulator_refusal(kernel, sizes.data()) && packed.size() == layout_of(kernel).back(), INVALID_VALUE);
    enqueue(stream, [=, device = current_device()] {
        const char *failure = contexts[device].fault ? nullptr : run(kernel, sizes, packed, device);
        if (failure) {
            std::fprintf(stderr, "%s: %s\n", kernel->name, failure);
            contexts[device].fault = CUDA_ERROR_ILLEGAL_ADDRESS;
        }
    });
    return CUDA_SUCCESS;
}

}  // extern "C"
