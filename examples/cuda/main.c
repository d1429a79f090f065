/* Gathers two columns of a matrix with the stock library's any-rank gather. */
#include <stdio.h>
#include <stdlib.h>

#include "cuda/gather_b4.h"

static opsmith_cu_kernel *kernel;

static void require(int status)
{
    if (status != OPSMITH_OK) {
        fprintf(stderr, "%s: %s\n", opsmith_status_message(status), opsmith_cu_last_error(kernel));
        exit(EXIT_FAILURE);
    }
}

/* If this fails the memory is 0, which `run` refuses. */
static opsmith_cu_buffer allocate(size_t bytes, const void *contents)
{
    opsmith_cu_buffer buffer = {0, 0, bytes};
    if (cuMemAlloc(&buffer.memory, bytes) == CUDA_SUCCESS && contents) {
        cuMemcpyHtoD(buffer.memory, contents, bytes);
    }
    return buffer;
}

int main(void)
{
    CUdevice device;
    CUcontext context;
    CUstream stream;
    if (cuInit(0) || cuDeviceGet(&device, 0) || cuDevicePrimaryCtxRetain(&context, device)
            || cuCtxSetCurrent(context) || cuStreamCreate(&stream, CU_STREAM_DEFAULT)) {
        fputs("there is no CUDA device\n", stderr);
        return EXIT_FAILURE;
    }
    require(opsmith_cu_create(&gather_b4_cu, &kernel));

    float data[2][3] = {{1, 2, 3}, {4, 5, 6}}, result[2][2];
    int64_t indices[2] = {-1, 0};
    const int64_t axis = 1;
    const opsmith_cu_tensor inputs[] = {
        {allocate(sizeof data, data), {2, {2, 3}}, NULL},
        {allocate(sizeof indices, indices), {1, {2}}, NULL},
    };
    opsmith_cu_tensor out = {allocate(sizeof result, NULL), {0, {0}}, NULL};
    size_t workspace_bytes;
    require(opsmith_cu_query(kernel, inputs, &axis, &out.shape, &workspace_bytes));
    const opsmith_cu_buffer workspace = allocate(workspace_bytes, NULL);

    require(opsmith_cu_run(kernel, stream, inputs, &out, &axis, workspace));
    require(opsmith_cu_check(kernel, stream, workspace));
    cuMemcpyDtoH(result, out.buffer.memory, sizeof result);
    printf("[%d, %d]: %g %g %g %g\n", (int)out.shape.extents[0], (int)out.shape.extents[1],
            result[0][0], result[0][1], result[1][0], result[1][1]);

    opsmith_cu_destroy(kernel);
    cuMemFree(inputs[0].buffer.memory);
    cuMemFree(inputs[1].buffer.memory);
    cuMemFree(out.buffer.memory);
    cuMemFree(workspace.memory);
    cuStreamDestroy(stream);
    cuDevicePrimaryCtxRelease(device);
    return EXIT_SUCCESS;
}
