// A stand-in libcuda.so.1 over the emulator, for programs written against the driver API.
//
// A cubin cannot run here, so each function that one holds is looked up by name among the
// emulator's modules in the folder OPSMITH_STANDIN_MODULES.
#include <cuda.h>
#include <dlfcn.h>
#include <elf.h>
#include <sys/mman.h>

#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <map>
#include <mutex>
#include <set>
#include <string>
#include <vector>

#include "direct.h"

struct CUctx_st {
    int retained;
};
struct CUmod_st {
    std::string image;
};
struct CUstream_st {};

namespace {

constexpr size_t kAlignment = 256, kPage = 4096, kSharedBytes = 48 << 10;

std::recursive_mutex lock;
bool initialised;
CUctx_st primary;
thread_local std::vector<CUcontext> stack;
std::map<CUdeviceptr, size_t> allocations;
std::set<CUmodule> modules;
long calls_until_failure = -1;

int setting(const char *name, int otherwise)
{
    const char *text = std::getenv(name);
    return text ? std::atoi(text) : otherwise;
}

// Each allocation ends just before a page that is never accessible.
char *first_page(CUdeviceptr start) { return reinterpret_cast<char *>(start / kPage * kPage); }
size_t pages_for(size_t bytes) { return (bytes + kPage - 1) / kPage * kPage; }

// Device memory is readable only while one of these lives, so that the host cannot touch it.
struct Access {
    Access() { protect(PROT_READ | PROT_WRITE); }
    ~Access() { protect(PROT_NONE); }
    static void protect(int how)
    {
        for (const auto &[start, bytes] : allocations) {
            mprotect(first_page(start), pages_for(bytes), how);
        }
    }
};

bool on_device(CUdeviceptr start, size_t bytes)
{
    auto next = allocations.upper_bound(start);
    if (next == allocations.begin()) {
        return false;
    }
    --next;
    return start + bytes <= next->first + next->second;
}

void *host_view(CUdeviceptr address) { return reinterpret_cast<void *>(address); }

}  // namespace

#define REQUIRE(condition, error) \
    if (!(condition)) { \
        return CUDA_ERROR_##error; \
    }
#define ENTER() \
    const std::lock_guard<std::recursive_mutex> guard(lock); \
    REQUIRE(initialised, NOT_INITIALIZED)
#define ENTER_CONTEXT() \
    ENTER(); \
    REQUIRE(!stack.empty() && stack.back()->retained, INVALID_CONTEXT) \
    REQUIRE(calls_until_failure < 0 || calls_until_failure-- != 0, UNKNOWN)

extern "C" {

// For tests: makes one later call fail, and counts what has not been released.
void standin_fail_after(long calls) { calls_until_failure = calls; }
long standin_live_objects() { return long(allocations.size() + modules.size()); }

CUresult cuInit(unsigned flags)
{
    REQUIRE(flags == 0, INVALID_VALUE);
    initialised = true;
    return CUDA_SUCCESS;
}

CUresult cuGetProcAddress(
    const char *name, void **function, int, cuuint64_t, CUdriverProcAddressQueryResult *found)
{
    Dl_info self;
    dladdr(reinterpret_cast<void *>(cuInit), &self);
    void *library = dlopen(self.dli_fname, RTLD_NOW | RTLD_NOLOAD);
    // cuCtxGetDevice_v2 and the like are other functions, and not newer versions.
    static const std::set<std::string> unversioned = {"cuCtxGetDevice", "cuCtxSynchronize"};
    *function = unversioned.count(name) ? nullptr : dlsym(library, (std::string(name) + "_v2").c_str());
    *function = *function ? *function : dlsym(library, name);
    if (found) {
        *found = *function ? CU_GET_PROC_ADDRESS_SUCCESS : CU_GET_PROC_ADDRESS_SYMBOL_NOT_FOUND;
    }
    return CUDA_SUCCESS;
}

CUresult cuGetErrorName(CUresult error, const char **name)
{
    static thread_local std::string text;
    text = "CUDA error " + std::to_string(error) + " from the stand-in";
    *name = text.c_str();
    return CUDA_SUCCESS;
}

CUresult cuGetErrorString(CUresult error, const char **text) { return cuGetErrorName(error, text); }

CUresult cuDriverGetVersion(int *version)
{
    *version = CUDA_VERSION;
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetCount(int *count)
{
    ENTER();
    *count = 1;
    return CUDA_SUCCESS;
}

CUresult cuDeviceGet(CUdevice *device, int ordinal)
{
    ENTER();
    REQUIRE(ordinal == 0, INVALID_DEVICE);
    *device = 0;
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetName(char *name, int bytes, CUdevice)
{
    ENTER();
    std::snprintf(name, bytes, "%s", "stand-in over the CUDA emulator");
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute attribute, CUdevice device)
{
    ENTER();
    REQUIRE(device == 0, INVALID_DEVICE);
    const int architecture = setting("OPSMITH_STANDIN_ARCH", 80);
    const std::map<CUdevice_attribute, int> known = {
        {CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, 4},
        {CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, architecture / 10},
        {CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, architecture % 10},
    };
    REQUIRE(known.count(attribute), NOT_SUPPORTED);
    *value = known.at(attribute);
    return CUDA_SUCCESS;
}

CUresult cuDeviceComputeCapability(int *major, int *minor, CUdevice device)
{
    cuDeviceGetAttribute(major, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, device);
    return cuDeviceGetAttribute(minor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, device);
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice device)
{
    ENTER();
    REQUIRE(device == 0, INVALID_DEVICE);
    ++primary.retained;
    *context = &primary;
    return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRelease(CUdevice)
{
    ENTER();
    REQUIRE(primary.retained, INVALID_CONTEXT);
    --primary.retained;
    return CUDA_SUCCESS;
}

CUresult cuCtxPushCurrent(CUcontext context)
{
    ENTER();
    REQUIRE(context == &primary, INVALID_CONTEXT);
    stack.push_back(context);
    return CUDA_SUCCESS;
}

CUresult cuCtxPopCurrent(CUcontext *context)
{
    ENTER();
    REQUIRE(!stack.empty(), INVALID_CONTEXT);
    if (context) {
        *context = stack.back();
    }
    stack.pop_back();
    return CUDA_SUCCESS;
}

CUresult cuCtxSetCurrent(CUcontext context)
{
    ENTER();
    cuCtxPopCurrent(nullptr);
    return context ? cuCtxPushCurrent(context) : CUDA_SUCCESS;
}

CUresult cuCtxGetCurrent(CUcontext *context)
{
    ENTER();
    *context = stack.empty() ? nullptr : stack.back();
    return CUDA_SUCCESS;
}

CUresult cuCtxGetDevice(CUdevice *device)
{
    ENTER_CONTEXT();
    *device = 0;
    return CUDA_SUCCESS;
}

// All work is done by the time that the call which enqueued it returns.
CUresult cuCtxSynchronize()
{
    ENTER_CONTEXT();
    return CUDA_SUCCESS;
}

CUresult cuStreamSynchronize(CUstream) { return cuCtxSynchronize(); }

CUresult cuStreamCreate(CUstream *stream, unsigned)
{
    ENTER_CONTEXT();
    *stream = new CUstream_st;
    return CUDA_SUCCESS;
}

CUresult cuStreamDestroy(CUstream stream)
{
    delete stream;
    return CUDA_SUCCESS;
}

CUresult cuMemAlloc(CUdeviceptr *address, size_t bytes)
{
    ENTER_CONTEXT();
    REQUIRE(bytes, INVALID_VALUE);
    void *pages = mmap(nullptr, pages_for(bytes) + kPage, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    REQUIRE(pages != MAP_FAILED, OUT_OF_MEMORY);
    *address = reinterpret_cast<CUdeviceptr>(pages) + (pages_for(bytes) - bytes) / kAlignment * kAlignment;
    allocations[*address] = bytes;
    return CUDA_SUCCESS;
}

CUresult cuMemFree(CUdeviceptr address)
{
    ENTER();
    REQUIRE(allocations.count(address), INVALID_VALUE);
    munmap(first_page(address), pages_for(allocations[address]) + kPage);
    allocations.erase(address);
    return CUDA_SUCCESS;
}

CUresult cuMemcpyHtoD(CUdeviceptr to, const void *from, size_t bytes)
{
    ENTER_CONTEXT();
    REQUIRE(on_device(to, bytes), INVALID_VALUE);
    const Access access;
    std::memcpy(host_view(to), from, bytes);
    return CUDA_SUCCESS;
}

CUresult cuMemcpyDtoH(void *to, CUdeviceptr from, size_t bytes)
{
    ENTER_CONTEXT();
    REQUIRE(on_device(from, bytes), INVALID_VALUE);
    const Access access;
    std::memcpy(to, host_view(from), bytes);
    return CUDA_SUCCESS;
}

CUresult cuMemcpyDtoHAsync(void *to, CUdeviceptr from, size_t bytes, CUstream)
{
    return cuMemcpyDtoH(to, from, bytes);
}

CUresult cuMemsetD32Async(CUdeviceptr to, unsigned value, size_t count, CUstream)
{
    REQUIRE(to % 4 == 0, INVALID_VALUE);
    return cuMemcpyHtoD(to, std::vector<unsigned>(count, value).data(), count * 4);
}

CUresult cuModuleLoadData(CUmodule *module, const void *image)
{
    ENTER_CONTEXT();
    const auto *header = static_cast<const Elf64_Ehdr *>(image);
    REQUIRE(std::memcmp(image, ELFMAG, SELFMAG) == 0 && header->e_machine == EM_CUDA, INVALID_IMAGE);
    const int built_for = header->e_flags >> 8 & 0xff, device = setting("OPSMITH_STANDIN_ARCH", 80);
    REQUIRE(built_for / 10 == device / 10 && built_for <= device, NO_BINARY_FOR_GPU);
    *module = new CUmod_st{std::string(static_cast<const char *>(image), header->e_shoff)};
    modules.insert(*module);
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
    return CUDA_SUCCESS;
}

CUresult cuModuleGetFunction(CUfunction *function, CUmodule module, const char *name)
{
    ENTER_CONTEXT();
    REQUIRE(modules.count(module), INVALID_HANDLE);
    REQUIRE(module->image.find(".text." + std::string(name) + '\0') != std::string::npos, NOT_FOUND);
    const char *folder = std::getenv("OPSMITH_STANDIN_MODULES");
    std::error_code ignored;
    for (const auto &file : std::filesystem::directory_iterator(folder ? folder : "", ignored)) {
        if (const emulator::Entry *entry = emulator_find(file.path().c_str(), name)) {
            *function = reinterpret_cast<CUfunction>(const_cast<emulator::Entry *>(entry));
            return CUDA_SUCCESS;
        }
    }
    return CUDA_ERROR_NOT_FOUND;
}

CUresult cuFuncSetBlockShape(CUfunction, int, int, int) { return CUDA_SUCCESS; }

CUresult cuLaunchKernel(CUfunction function, unsigned grid_x, unsigned grid_y, unsigned grid_z,
    unsigned block_x, unsigned block_y, unsigned block_z, unsigned shared_bytes, CUstream,
    void **parameters, void **extra)
{
    ENTER_CONTEXT();
    REQUIRE(function, INVALID_HANDLE);
    REQUIRE(shared_bytes <= kSharedBytes && !parameters != !extra, INVALID_VALUE);
    const auto *kernel = reinterpret_cast<const emulator::Entry *>(function);
    std::string packed;
    for (const char *bytes = nullptr; extra && *extra != CU_LAUNCH_PARAM_END; extra += 2) {
        if (*extra == CU_LAUNCH_PARAM_BUFFER_POINTER) {
            bytes = static_cast<const char *>(extra[1]);
        } else if (*extra == CU_LAUNCH_PARAM_BUFFER_SIZE && bytes) {
            packed.assign(bytes, *static_cast<size_t *>(extra[1]));
        }
    }
    size_t end = 0;
    for (unsigned n = 0; n < kernel->parameter_count; ++n) {
        const emulator::Parameter parameter = kernel->parameters[n];
        const size_t start = (end + parameter.size - 1) / parameter.size * parameter.size;
        end = start + parameter.size;
        if (parameters) {
            packed.resize(start);
            packed.append(static_cast<const char *>(parameters[n]), parameter.size);
        }
        CUdeviceptr address = 0;
        if (parameter.is_pointer && end <= packed.size()) {
            std::memcpy(&address, &packed[start], sizeof address);
        }
        REQUIRE(!address || on_device(address, 0), ILLEGAL_ADDRESS);
    }
    const unsigned sizes[] = {grid_x, grid_y, grid_z, block_x, block_y, block_z};
    const Access access;
    const char *failure = emulator_launch(kernel, sizes, packed.data(), packed.size());
    if (failure) {
        std::fprintf(stderr, "%s: %s\n", kernel->name, failure);
    }
    return failure ? CUDA_ERROR_INVALID_VALUE : CUDA_SUCCESS;
}

}  // extern "C"
