/* A device and its memory, on the backend that ON_CUDA chooses. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#ifdef ON_CUDA
#include "cuda/narrow.h"
#include "cuda/table_grad.h"
#define API(name) acme_cu_##name
typedef CUdeviceptr memory_t;
static CUstream queue;
void standin_fail_after(long calls);
long standin_live_objects(void);

static void open_device(void)
{
    CUcontext context;
    cuInit(0);
    cuDevicePrimaryCtxRetain(&context, 0);
    cuCtxSetCurrent(context);
}

static memory_t upload(const void *host, size_t bytes)
{
    memory_t memory;
    cuMemAlloc(&memory, bytes);
    cuMemcpyHtoD(memory, host, bytes);
    return memory;
}

#define download(host, memory) cuMemcpyDtoH(host, memory, sizeof host)
#define create(op, options, kernel) acme_cu_create_with(op, options, kernel)
#define load(op, ...) acme_cu_load(op, NULL, __VA_ARGS__)
#else
#include "opencl/narrow.h"
#include "opencl/table_grad.h"
#define API(name) acme_cl_##name
typedef cl_mem memory_t;
static cl_context context;
static cl_device_id device;
static cl_command_queue queue;

static void open_device(void)
{
    cl_platform_id platforms[16];
    cl_uint count = 0;
    clGetPlatformIDs(16, platforms, &count);
    for (cl_uint n = 0; n < count && !device; ++n) {
        clGetDeviceIDs(platforms[n], CL_DEVICE_TYPE_ALL, 1, &device, NULL);
    }
    context = clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
    queue = clCreateCommandQueue(context, device, CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE, NULL);
}

static memory_t upload(const void *host, size_t bytes)
{
    return clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, bytes, (void *)host, NULL);
}

#define download(host, memory) \
    (clFinish(queue), clEnqueueReadBuffer(queue, memory, CL_TRUE, 0, sizeof host, host, 0, NULL, NULL))
#define create(op, options, kernel) acme_cl_create_with(op, context, device, options, kernel)
#define load(op, ...) acme_cl_load(op, context, device, NULL, __VA_ARGS__)
#endif

#define EXPECT(condition) \
    if (!(condition)) { \
        printf("line %d: %s; last error: %s\n", __LINE__, #condition, API(last_error)(kernel)); \
        exit(1); \
    }
