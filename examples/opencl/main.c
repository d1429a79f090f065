/* Gathers two columns of a matrix with the stock library's any-rank gather. */
#include <stdio.h>
#include <stdlib.h>

#include "opencl/gather_b4.h"

static opsmith_cl_kernel *kernel;

static void require(int status)
{
    if (status != OPSMITH_OK) {
        fprintf(stderr, "%s: %s\n", opsmith_status_message(status), opsmith_cl_last_error(kernel));
        exit(EXIT_FAILURE);
    }
}

/* If this fails the memory is NULL, which `run` refuses. */
static opsmith_cl_buffer allocate(cl_context context, size_t bytes, void *contents)
{
    const cl_mem_flags flags = contents ? CL_MEM_COPY_HOST_PTR : CL_MEM_READ_WRITE;
    return (opsmith_cl_buffer){clCreateBuffer(context, flags, bytes, contents, NULL), 0, bytes};
}

/* A platform may have no device. */
static cl_device_id first_device(void)
{
    cl_platform_id platforms[16];
    cl_device_id device;
    cl_uint count = 0;
    clGetPlatformIDs(16, platforms, &count);
    for (cl_uint n = 0; n < count && n < 16; ++n) {
        if (clGetDeviceIDs(platforms[n], CL_DEVICE_TYPE_ALL, 1, &device, NULL) == CL_SUCCESS) {
            return device;
        }
    }
    return NULL;
}

int main(void)
{
    cl_device_id device = first_device();
    if (!device) {
        fputs("there is no OpenCL device\n", stderr);
        return EXIT_FAILURE;
    }
    cl_context context = clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
    cl_command_queue queue = clCreateCommandQueue(context, device, 0, NULL);
    require(opsmith_cl_create(&gather_b4_cl, context, device, &kernel));

    float data[2][3] = {{1, 2, 3}, {4, 5, 6}}, result[2][2];
    int64_t indices[2] = {-1, 0};
    const int64_t axis = 1;
    const opsmith_cl_tensor inputs[] = {
        {allocate(context, sizeof data, data), {2, {2, 3}}, NULL},
        {allocate(context, sizeof indices, indices), {1, {2}}, NULL},
    };
    opsmith_cl_tensor out = {allocate(context, sizeof result, NULL), {0, {0}}, NULL};
    size_t workspace_bytes;
    require(opsmith_cl_query(kernel, inputs, &axis, &out.shape, &workspace_bytes));
    const opsmith_cl_buffer workspace = allocate(context, workspace_bytes, NULL);

    require(opsmith_cl_run(kernel, queue, inputs, &out, &axis, workspace));
    require(opsmith_cl_check(kernel, queue, workspace));
    clEnqueueReadBuffer(queue, out.buffer.memory, CL_TRUE, 0, sizeof result, result, 0, NULL, NULL);
    printf("[%d, %d]: %g %g %g %g\n", (int)out.shape.extents[0], (int)out.shape.extents[1],
            result[0][0], result[0][1], result[1][0], result[1][1]);

    opsmith_cl_destroy(kernel);
    clReleaseMemObject(inputs[0].buffer.memory);
    clReleaseMemObject(inputs[1].buffer.memory);
    clReleaseMemObject(out.buffer.memory);
    clReleaseMemObject(workspace.memory);
    clReleaseCommandQueue(queue);
    clReleaseContext(context);
    return EXIT_SUCCESS;
}
