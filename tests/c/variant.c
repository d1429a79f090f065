/* Prints the variant that the first device gets for test_small_devices.py's convolution. */
#include <stdio.h>

#include "opencl/k.h"

int main(void)
{
    cl_platform_id platform;
    cl_device_id device;
    opsmith_cl_kernel *kernel;
    const opsmith_cl_tensor inputs[] = {{.shape = {4, {1, 16, 40, 40}}}, {.shape = {4, {32, 16, 3, 3}}}};
    clGetPlatformIDs(1, &platform, NULL);
    clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL);
    const cl_context context = clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
    if (opsmith_cl_create(&k_cl, context, device, &kernel)
            || opsmith_cl_query(kernel, inputs, NULL, NULL, NULL)) {
        return 1;
    }
    fputs(opsmith_cl_last_variant(kernel), stdout);
    return 0;
}
