/* Measures what opsmith_cl_run adds to the enqueues that it makes. After `make build`:
 *
 *   cc -O2 -I generated scripts/c_overhead.c build/libopsmith_opencl.a -lOpenCL -o build/overhead
 */
#define _POSIX_C_SOURCE 199309L
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include "opencl/gather_elements_b4.h"

enum { ROUNDS = 5001 };

static double microseconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1e6 + now.tv_nsec * 1e-3;
}

static int ascending(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static double median(double *samples)
{
    qsort(samples, ROUNDS, sizeof *samples, ascending);
    return samples[ROUNDS / 2];
}

int main(void)
{
    cl_platform_id platform;
    cl_device_id device;
    clGetPlatformIDs(1, &platform, NULL);
    clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL);
    cl_context context = clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
    cl_command_queue queue = clCreateCommandQueue(context, device, 0, NULL);
    static char zeros[4096];
    opsmith_cl_buffer buffers[4];
    for (int n = 0; n < 4; ++n) {
        cl_mem memory = clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, sizeof zeros, zeros, NULL);
        buffers[n] = (opsmith_cl_buffer){memory, 0, sizeof zeros};
    }
    const opsmith_shape shape = {4, {2, 2, 2, 4}};
    const opsmith_cl_tensor inputs[] = {{buffers[0], shape, NULL}, {buffers[1], shape, NULL}};
    const opsmith_cl_tensor out = {buffers[2], shape, NULL};
    const int64_t axis = -1;
    opsmith_cl_kernel *kernel;
    if (opsmith_cl_create(&gather_elements_b4_cl, context, device, &kernel)) {
        return EXIT_FAILURE;
    }

    /* By hand: a kernel with the same parameters, of which only the buffers are set each time. */
    const char *source = "__kernel void k(__global int *a, __global int *b, __global int *c,"
            " __global int *d, long e, long f, long g, long h, int i, int j, int k, int l, int m,"
            " int n, int o, int p) {}";
    cl_program program = clCreateProgramWithSource(context, 1, &source, NULL, NULL);
    clBuildProgram(program, 1, &device, "", NULL, NULL);
    cl_kernel by_hand = clCreateKernel(program, "k", NULL);
    for (cl_uint n = 4; n < 16; ++n) {
        clSetKernelArg(by_hand, n, n < 8 ? 8 : 4, zeros);
    }

    static double stub[ROUNDS], fill[ROUNDS], bare[ROUNDS];
    const size_t one = 1;
    for (int round = 0; round < ROUNDS; ++round) {
        /* Held back by an event, so that waking the device's threads is not timed. */
        cl_event gate = clCreateUserEvent(context, NULL);
        clEnqueueBarrierWithWaitList(queue, 1, &gate, NULL);
        for (int turn = round; turn < round + 2; ++turn) {
            const double start = microseconds();
            if (turn % 2) {
                if (opsmith_cl_run(kernel, queue, inputs, &out, &axis, buffers[3])) {
                    return EXIT_FAILURE;
                }
                stub[round] = microseconds() - start;
                continue;
            }
            clEnqueueFillBuffer(queue, buffers[3].memory, zeros, 4, 0, 4, 0, NULL, NULL);
            fill[round] = microseconds() - start;
            for (cl_uint n = 0; n < 4; ++n) {
                clSetKernelArg(by_hand, n, sizeof(cl_mem), &buffers[n].memory);
            }
            clEnqueueNDRangeKernel(queue, by_hand, 1, NULL, &one, &one, 0, NULL, NULL);
            bare[round] = microseconds() - start;
        }
        clSetUserEventStatus(gate, CL_COMPLETE);
        clFinish(queue);
        clReleaseEvent(gate);
    }
    printf("run %.2f us; by hand %.2f us, of which clearing the bad-index flag is %.2f us\n",
            median(stub), median(bare), median(fill));
    return EXIT_SUCCESS;
}
