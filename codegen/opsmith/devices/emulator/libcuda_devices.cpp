// The stand-in's devices and contexts.
#include <dlfcn.h>

#include "libcuda.h"

static int device_count() { return standin::setting("OPSMITH_STANDIN_DEVICES", 1); }
static bool exists(CUdevice device) { return device >= 0 && device < device_count(); }

extern "C" {

// For tests: makes one later call fail; counts what has not been released, calls and the host's waits.
void standin_fail_after(long calls) { standin::calls_until_failure = calls; }
long standin_live_objects() { return standin::live_objects; }
long standin_calls() { return standin::calls; }
long standin_host_waits() { return standin::host_waits; }

// For timing the host: a launch in the right context does nothing.
void standin_skip_kernels(int skips) { standin::skips_kernels = skips; }

CUresult cuInit(unsigned flags)
{
    REQUIRE(flags == 0, INVALID_VALUE);
    standin::initialised = true;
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
    *version = standin::setting("OPSMITH_STANDIN_VERSION", CUDA_VERSION);
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetCount(int *count)
{
    ENTER();
    *count = device_count();
    return CUDA_SUCCESS;
}

CUresult cuDeviceGet(CUdevice *device, int ordinal)
{
    ENTER();
    REQUIRE(exists(ordinal), INVALID_DEVICE);
    *device = ordinal;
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
    REQUIRE(exists(device), INVALID_DEVICE);
    const int architecture = setting("OPSMITH_STANDIN_ARCH", 80);
    const std::map<CUdevice_attribute, int> known = {
        {CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, 4},
        {CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED, setting("OPSMITH_STANDIN_POOLS", 1)},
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
    REQUIRE(exists(device), INVALID_DEVICE);
    ++contexts[device].retained;
    *context = &contexts[device];
    return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRelease(CUdevice device)
{
    ENTER();
    REQUIRE(exists(device) && contexts[device].retained, INVALID_CONTEXT);
    --contexts[device].retained;
    return CUDA_SUCCESS;
}

CUresult cuCtxPushCurrent(CUcontext context)
{
    ENTER();
    REQUIRE(context >= contexts && context < contexts + device_count(), INVALID_CONTEXT);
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

CUresult cuCtxGetId(CUcontext context, unsigned long long *id)
{
    ENTER();
    REQUIRE(context >= contexts && context < contexts + device_count(), INVALID_CONTEXT);
    *id = context - contexts;
    return CUDA_SUCCESS;
}

CUresult cuCtxGetDevice(CUdevice *device)
{
    ENTER_CONTEXT();
    *device = current_device();
    return CUDA_SUCCESS;
}

}  // extern "C"
