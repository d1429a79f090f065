/* SPDX-License-Identifier: MIT */
/* NVIDIA's driver is opened when a kernel is created, so that a program can start without one. */
#ifdef _WIN32
#include <windows.h>
#define DRIVER_FILE "nvcuda.dll"
#define OPEN_LIBRARY(name) LoadLibraryA(name)
#define FIND_SYMBOL(library, name) (void *)GetProcAddress((HMODULE)library, name)
#define CLOSE_LIBRARY(library) FreeLibrary((HMODULE)library)
#else
#include <dlfcn.h>
#define DRIVER_FILE "libcuda.so.1"
#define OPEN_LIBRARY(name) dlopen(name, RTLD_NOW)
#define FIND_SYMBOL(library, name) dlsym(library, name)
#define CLOSE_LIBRARY(library) dlclose(library)
#endif

#define DRIVER_FUNCTIONS(X) \
    X(cuGetErrorName, CUresult, const char **) \
    X(cuCtxGetCurrent, CUcontext *) \
    X(cuCtxGetDevice, CUdevice *) \
    X(cuCtxPushCurrent, CUcontext) \
    X(cuCtxPopCurrent, CUcontext *) \
    X(cuDeviceGetAttribute, int *, CUdevice_attribute, CUdevice) \
    X(cuModuleLoadData, CUmodule *, const void *) \
    X(cuModuleGetFunction, CUfunction *, CUmodule, const char *) \
    X(cuModuleUnload, CUmodule) \
    X(cuLaunchKernel, CUfunction, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, \
            unsigned, CUstream, void **, void **) \
    X(cuMemsetD32Async, CUdeviceptr, unsigned, size_t, CUstream) \
    X(cuMemcpyDtoHAsync, void *, CUdeviceptr, size_t, CUstream) \
    X(cuStreamSynchronize, CUstream)

typedef struct {
    void *library;
#define DECLARE(function, ...) CUresult(CUDAAPI *function)(__VA_ARGS__);
    DRIVER_FUNCTIONS(DECLARE)
} cuda_driver;

/* cuda.h renames a function to its current version, which this spells. */
#define VERSIONED_NAME(function) #function

static int open_driver(opsmith_call *call, cuda_driver *driver)
{
    void *symbol;
    if (!(driver->library = OPEN_LIBRARY(DRIVER_FILE))) {
        return opsmith_refuse(call, OPSMITH_ERROR_DRIVER, DRIVER_FILE " is missing: install NVIDIA's driver");
    }
#define FIND(function, ...) \
    if (!(symbol = FIND_SYMBOL(driver->library, VERSIONED_NAME(function)))) { \
        return opsmith_refuse(call, OPSMITH_ERROR_DRIVER, DRIVER_FILE " lacks " #function); \
    } \
    memcpy(&driver->function, &symbol, sizeof symbol);
    DRIVER_FUNCTIONS(FIND)
    return OPSMITH_OK;
}

static void close_driver(cuda_driver *driver)
{
    if (driver->library) {
        CLOSE_LIBRARY(driver->library);
    }
}
