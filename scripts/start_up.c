/* Times a start of every kernel in an OpenCL tree: cold, and again from the programs that the
 * first start saved. Switch off the driver's own cache, as the second line does for PoCL.
 *
 *   cc -I TREE scripts/start_up.c TREE/opencl/[!_]*.c -lOpenCL -o start_up
 *   export POCL_KERNEL_CACHE=0; mkdir saved; ./start_up saved; ./start_up saved
 */
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include "opencl/opsmith_cl.h"

enum { EXTENT = 16, MOST_SAVED = 1 << 26 };

static void require(int status, const opsmith_cl_kernel *kernel)
{
    if (status != OPSMITH_OK) {
        fprintf(stderr, "%s: %s\n", opsmith_status_message(status), opsmith_cl_last_error(kernel));
        exit(EXIT_FAILURE);
    }
}

/* A call in which every extent is alike, and every value is 1. */
static void warm(const opsmith_cl_op *op, opsmith_cl_kernel *kernel, cl_command_queue queue)
{
    opsmith_cl_tensor inputs[16] = {0};
    int64_t values[64];
    for (int n = 0; n < op->value_count; ++n) {
        values[n] = 1;
    }
    for (int n = 0; n < op->input_count; ++n) {
        const int rank = opsmith_cl_info(op).tensors[n].rank;
        inputs[n].shape.rank = rank < 0 ? 2 : rank;
        for (int dim = 0; dim < inputs[n].shape.rank; ++dim) {
            inputs[n].shape.extents[dim] = EXTENT;
        }
    }
    if (opsmith_cl_query(kernel, inputs, values, NULL, NULL) == OPSMITH_OK) {
        require(opsmith_cl_warm(kernel, queue, inputs, values), kernel);
    }
}

static double now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec + time.tv_nsec * 1e-9;
}

int main(int count, char **arguments)
{
    cl_platform_id platform;
    cl_device_id device;
    clGetPlatformIDs(1, &platform, NULL);
    clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL);
    const cl_context context = clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
    const cl_command_queue queue = clCreateCommandQueue(context, device, 0, NULL);
    void *const stored = malloc(MOST_SAVED);
    double starting = 0, saving = 0;
    int loaded = 0;
    for (const opsmith_cl_op *const *op = opsmith_cl_ops; *op; ++op) {
        char path[4096];
        snprintf(path, sizeof path, "%s/%s", count > 1 ? arguments[1] : ".", (*op)->name);
        const double start = now();
        FILE *file = fopen(path, "rb");
        size_t bytes = file ? fread(stored, 1, MOST_SAVED, file) : 0;
        if (file) {
            fclose(file);
        }
        opsmith_cl_kernel *kernel;
        const int is_stale = opsmith_cl_load(*op, context, device, NULL, stored, bytes, &kernel);
        require(is_stale ? opsmith_cl_create(*op, context, device, &kernel) : OPSMITH_OK, NULL);
        warm(*op, kernel, queue);
        const double ready = now();
        if (is_stale && (file = fopen(path, "wb"))) {
            void *saved;
            require(opsmith_cl_save(kernel, &saved, &bytes), kernel);
            fwrite(saved, 1, bytes, file);
            fclose(file);
            free(saved);
        }
        starting += ready - start;
        saving += now() - ready;
        loaded += !is_stale;
        opsmith_cl_destroy(kernel);
    }
    printf("%d loaded; %.2f s to start, %.2f s to save\n", loaded, starting, saving);
    return EXIT_SUCCESS;
}
