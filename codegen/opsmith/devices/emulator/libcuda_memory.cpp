// The stand-in's memory. Each device allocation ends just before a page that is never accessible.
#include <sys/mman.h>

#include <algorithm>
#include <cstring>

#include "libcuda.h"

struct CUmemPoolHandle_st {};

namespace standin {

constexpr size_t kAlignment = 256, kPage = 4096;
constexpr int kHost = -1;

struct Allocation {
    size_t bytes;
    int device;  // or kHost, for page-locked memory
    bool is_a_graphs = false;
};
static std::map<CUdeviceptr, Allocation> allocations;

static char *first_page(CUdeviceptr start) { return reinterpret_cast<char *>(start / kPage * kPage); }
static size_t pages_for(size_t bytes) { return (bytes + kPage - 1) / kPage * kPage; }
static void *host_view(CUdeviceptr address) { return reinterpret_cast<void *>(address); }

static void protect(int how)
{
    for (const auto &[start, allocation] : allocations) {
        if (allocation.device != kHost) {
            mprotect(first_page(start), pages_for(allocation.bytes), how);
        }
    }
}

Access::Access() { protect(PROT_READ | PROT_WRITE); }
Access::~Access() { protect(PROT_NONE); }

static const Allocation *holder_of(CUdeviceptr start, size_t bytes)
{
    auto next = allocations.upper_bound(start);
    if (next == allocations.begin()) {
        return nullptr;
    }
    --next;
    return start + bytes <= next->first + next->second.bytes ? &next->second : nullptr;
}

bool is_reachable(CUdeviceptr start, size_t bytes, int device)
{
    const Allocation *holder = holder_of(start, bytes);
    return holder && (holder->device == device || holder->device == kHost);
}

static CUresult allocate(CUdeviceptr *address, size_t bytes, int device)
{
    REQUIRE(bytes, INVALID_VALUE);
    void *pages = mmap(nullptr, pages_for(bytes) + kPage, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    REQUIRE(pages != MAP_FAILED, OUT_OF_MEMORY);
    if (device == kHost) {
        mprotect(pages, pages_for(bytes), PROT_READ | PROT_WRITE);
    }
    *address = reinterpret_cast<CUdeviceptr>(pages) + (pages_for(bytes) - bytes) / kAlignment * kAlignment;
    allocations[*address] = {bytes, device};
    ++live_objects;
    return CUDA_SUCCESS;
}

static void release(CUdeviceptr address)
{
    munmap(first_page(address), pages_for(allocations[address].bytes) + kPage);
    allocations.erase(address);
    --live_objects;
}

static Work copying(void *to, const void *from, size_t bytes)
{
    return [=] {
        const Access access;
        std::memcpy(to, from, bytes);
    };
}

}  // namespace standin

extern "C" {

CUresult cuMemAlloc(CUdeviceptr *address, size_t bytes)
{
    ENTER_OUTSIDE_CAPTURE();
    return allocate(address, bytes, current_device());
}

CUresult cuMemFree(CUdeviceptr address)
{
    ENTER();
    REQUIRE(!spoils_a_capture(), STREAM_CAPTURE_UNSUPPORTED);
    REQUIRE(allocations.count(address), INVALID_VALUE);
    wait_for_all();
    release(address);
    return CUDA_SUCCESS;
}

CUresult cuMemHostAlloc(void **memory, size_t bytes, unsigned)
{
    ENTER_OUTSIDE_CAPTURE();
    return allocate(reinterpret_cast<CUdeviceptr *>(memory), bytes, kHost);
}

CUresult cuMemHostGetDevicePointer(CUdeviceptr *address, void *memory, unsigned)
{
    ENTER_CONTEXT();
    *address = reinterpret_cast<CUdeviceptr>(memory);
    REQUIRE(is_reachable(*address, 1, kHost), INVALID_VALUE);
    return CUDA_SUCCESS;
}

CUresult cuMemFreeHost(void *memory) { return cuMemFree(reinterpret_cast<CUdeviceptr>(memory)); }

CUresult cuMemPoolCreate(CUmemoryPool *pool, const CUmemPoolProps *)
{
    static CUmemPoolHandle_st only;
    ENTER_OUTSIDE_CAPTURE();
    *pool = &only;
    return CUDA_SUCCESS;
}

CUresult cuMemPoolSetAttribute(CUmemoryPool, CUmemPool_attribute, void *) { return CUDA_SUCCESS; }

CUresult cuMemAllocFromPoolAsync(CUdeviceptr *address, size_t bytes, CUmemoryPool, CUstream stream)
{
    ENTER_CONTEXT();
    REQUIRE(is_capturing(stream) || !spoils_a_capture(), STREAM_CAPTURE_UNSUPPORTED);
    const CUresult result = allocate(address, bytes, current_device());
    if (result == CUDA_SUCCESS) {
        allocations[*address].is_a_graphs = is_capturing(stream);
    }
    return result;
}

CUresult cuMemFreeAsync(CUdeviceptr address, CUstream stream)
{
    ENTER_CONTEXT();
    REQUIRE(allocations.count(address), INVALID_VALUE);
    if (is_capturing(stream)) {  // a graph keeps its memory for every launch
        REQUIRE(allocations[address].is_a_graphs, INVALID_VALUE);
        return CUDA_SUCCESS;
    }
    REQUIRE(!spoils_a_capture(), STREAM_CAPTURE_UNSUPPORTED);
    enqueue(stream, [=] { release(address); });
    return CUDA_SUCCESS;
}

CUresult cuPointerGetAttribute(void *value, CUpointer_attribute attribute, CUdeviceptr address)
{
    ENTER();
    const Allocation *holder = holder_of(address, 1);
    REQUIRE(holder, INVALID_VALUE);
    const std::map<CUpointer_attribute, int> known = {
        {CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, std::max(holder->device, 0)},
        {CU_POINTER_ATTRIBUTE_MEMORY_TYPE, holder->device == kHost ? CU_MEMORYTYPE_HOST : CU_MEMORYTYPE_DEVICE},
    };
    if (attribute == CU_POINTER_ATTRIBUTE_IS_MANAGED) {
        *static_cast<bool *>(value) = false;
        return CUDA_SUCCESS;
    }
    REQUIRE(known.count(attribute), NOT_SUPPORTED);
    *static_cast<int *>(value) = known.at(attribute);
    return CUDA_SUCCESS;
}

// These two are on the default stream, which no non-blocking stream is ordered with.
CUresult cuMemcpyHtoD(CUdeviceptr to, const void *from, size_t bytes)
{
    ENTER_OUTSIDE_CAPTURE();
    REQUIRE(holder_of(to, bytes), INVALID_VALUE);
    ++host_waits;
    copying(host_view(to), from, bytes)();
    return CUDA_SUCCESS;
}

CUresult cuMemcpyDtoH(void *to, CUdeviceptr from, size_t bytes)
{
    ENTER_OUTSIDE_CAPTURE();
    REQUIRE(holder_of(from, bytes), INVALID_VALUE);
    ++host_waits;
    copying(to, host_view(from), bytes)();
    return CUDA_SUCCESS;
}

CUresult cuMemcpyDtoHAsync(void *to, CUdeviceptr from, size_t bytes, CUstream stream)
{
    ENTER_CONTEXT();
    REQUIRE(holder_of(from, bytes), INVALID_VALUE);
    enqueue(stream, copying(to, host_view(from), bytes));
    return CUDA_SUCCESS;
}

CUresult cuMemcpyDtoDAsync(CUdeviceptr to, CUdeviceptr from, size_t bytes, CUstream stream)
{
    ENTER_CONTEXT();
    REQUIRE(holder_of(to, bytes), INVALID_VALUE);
    return cuMemcpyDtoHAsync(host_view(to), from, bytes, stream);
}

CUresult cuMemsetD32Async(CUdeviceptr to, unsigned value, size_t count, CUstream stream)
{
    ENTER_CONTEXT();
    REQUIRE(to % 4 == 0 && holder_of(to, count * 4), INVALID_VALUE);
    enqueue(stream, [=] {
        const Access access;
        std::fill_n(static_cast<unsigned *>(host_view(to)), count, value);
    });
    return CUDA_SUCCESS;
}

}  // extern "C"
