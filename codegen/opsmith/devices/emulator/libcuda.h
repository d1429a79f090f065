// The state of the stand-in libcuda.so.1, for programs written against the driver API.
//
// It keeps the habits of a real driver that a careless program trips over. Work on a non-blocking
// stream is put off until something waits for it. A fault in a kernel is reported by a later call,
// and by every call after that. A capture records work, and refuses what cannot be recorded.
#pragma once

#include <cuda.h>

#include <cstdlib>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <set>
#include <string>
#include <vector>

using Work = std::function<void()>;

struct CUctx_st {
    int retained;
    CUresult fault;
};

struct CUgraph_st {
    std::vector<Work> work;
    bool invalid;
};

struct CUstream_st {
    bool defers;
    std::vector<Work> work;
    size_t done;  // how much of the work has run
    CUgraph capture;
    bool is_destroyed;
};

namespace standin {

inline std::recursive_mutex lock;
inline bool initialised;
inline CUctx_st contexts[8];  // the primary one of each device
inline thread_local std::vector<CUcontext> stack;
inline long calls_until_failure = -1, calls, host_waits, live_objects;
inline bool skips_kernels;

// Holds the lock, and counts a call unless the stand-in made it itself.
struct Visit {
    static inline int depth;
    const std::lock_guard<std::recursive_mutex> guard{lock};
    Visit() { calls += depth++ == 0; }
    ~Visit() { --depth; }
};

inline int setting(const char *name, int otherwise)
{
    const char *text = std::getenv(name);
    return text ? std::atoi(text) : otherwise;
}

inline int current_device() { return int(stack.back() - contexts); }

// In libcuda_streams.cpp.
void enqueue(CUstream stream, Work work);
bool is_capturing(CUstream stream);
bool spoils_a_capture();  // called by what a capture forbids, unless the thread's mode is relaxed
CUresult wait_for_all();

// In libcuda_memory.cpp. Device memory is readable only while an Access lives.
struct Access {
    Access();
    ~Access();
};
bool is_reachable(CUdeviceptr start, size_t bytes, int device);

}  // namespace standin

#define REQUIRE(condition, error) \
    if (!(condition)) { \
        return CUDA_ERROR_##error; \
    }
#define ENTER() \
    using namespace standin; \
    const Visit visit; \
    REQUIRE(initialised, NOT_INITIALIZED)
#define ENTER_CONTEXT() \
    ENTER(); \
    REQUIRE(!stack.empty() && stack.back()->retained, INVALID_CONTEXT) \
    REQUIRE(!stack.back()->fault, ILLEGAL_ADDRESS) \
    REQUIRE(calls_until_failure < 0 || calls_until_failure-- != 0, UNKNOWN)
#define ENTER_OUTSIDE_CAPTURE() \
    ENTER_CONTEXT(); \
    REQUIRE(!spoils_a_capture(), STREAM_CAPTURE_UNSUPPORTED)
