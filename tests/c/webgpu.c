/* One long bag, whose tensors and workspace all lie in one buffer. Its kernel pools its scratch. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "webgpu/bag.h"

enum { ENTRIES = 4096, STEP = 4 * ENTRIES, BYTES = 64 * STEP };

static acme_wgpu_kernel *kernel;

#define EXPECT(call, wanted, words) \
    do { \
        const int status = (call); \
        if (status != ACME_##wanted || !strstr(acme_wgpu_last_error(kernel), words)) { \
            printf("line %d gave %d: %s\n", __LINE__, status, acme_wgpu_last_error(kernel)); \
            exit(EXIT_FAILURE); \
        } \
    } while (0)

/* wgpu-native answers at once. */
static void on_adapter(WGPURequestAdapterStatus s, WGPUAdapter made, WGPUStringView m, void *to, void *u)
{
    *(WGPUAdapter *)to = made;
}

static void on_device(WGPURequestDeviceStatus s, WGPUDevice made, WGPUStringView m, void *to, void *u)
{
    *(WGPUDevice *)to = made;
}

static void on_lost(const WGPUDevice *d, WGPUDeviceLostReason r, WGPUStringView m, void *u, void *v)
{
}

static WGPUDevice new_device(WGPUInstance instance)
{
    WGPUAdapter adapter;
    WGPUDevice device;
    wgpuInstanceRequestAdapter(instance, NULL,
            (WGPURequestAdapterCallbackInfo){.callback = on_adapter, .userdata1 = &adapter});
    wgpuAdapterRequestDevice(adapter, &(WGPUDeviceDescriptor){.deviceLostCallbackInfo.callback = on_lost},
            (WGPURequestDeviceCallbackInfo){.callback = on_device, .userdata1 = &device});
    return device;
}

static WGPUBuffer new_buffer(WGPUDevice device, WGPUBufferUsage usage, uint64_t size)
{
    usage |= WGPUBufferUsage_CopySrc | WGPUBufferUsage_CopyDst;
    return wgpuDeviceCreateBuffer(device, &(WGPUBufferDescriptor){.usage = usage, .size = size});
}

int main(void)
{
    const WGPUInstance instance = wgpuCreateInstance(NULL);
    const WGPUDevice device = new_device(instance);
    const WGPUQueue queue = wgpuDeviceGetQueue(device);
    const WGPUBuffer all = new_buffer(device, WGPUBufferUsage_Storage, BYTES);
    acme_wgpu_tensor inputs[] = {
        {{all, 0, STEP}, {2, {2, 1}}, NULL},
        {{all, STEP, STEP}, {1, {2}}, NULL},
        {{all, 2 * STEP, STEP}, {1, {ENTRIES}}, NULL},
        {{all, 3 * STEP, STEP}, {1, {ENTRIES}}, NULL},
    };
    acme_wgpu_tensor outputs[] =
            {{{all, 4 * STEP, 4}, {2, {1, 1}}, NULL}, {{all, 5 * STEP, 8}, {2, {1, 1}}, NULL}};
    const acme_wgpu_buffer workspace = {all, 6 * STEP + 4, BYTES};
    const float two = 2;
    const int32_t end = ENTRIES, beyond = 2;
    wgpuQueueWriteBuffer(queue, all, 0, &two, 4);
    wgpuQueueWriteBuffer(queue, all, STEP + 4, &end, 4);
    wgpuQueueWriteBuffer(queue, all, 3 * STEP + 4 * 3000, &two, 4);
    EXPECT(acme_wgpu_create(&bag_wgpu, instance, device, &kernel), OK, "");
    EXPECT(acme_wgpu_run(kernel, queue, inputs, outputs, NULL, workspace), OK, "");
    EXPECT(acme_wgpu_check(kernel, queue, workspace), OK, "");

    /* As a flag, a word shows whether it is 0. The winner is entry 3000, and not entry 0. */
    EXPECT(acme_wgpu_check_flag(kernel, queue, outputs[1].buffer), ERROR_INDEX, "");

    /* A recorded run reports to a shared flag, once it is submitted. */
    const acme_wgpu_run_options options = {wgpuDeviceCreateCommandEncoder(device, NULL),
            {new_buffer(device, WGPUBufferUsage_Storage, 16), 8, 4}};
    wgpuQueueWriteBuffer(queue, all, 2 * STEP, &beyond, 4);
    EXPECT(acme_wgpu_run_with(kernel, queue, inputs, outputs, NULL, workspace, &options), OK, "");
    EXPECT(acme_wgpu_check_flag(kernel, queue, options.flag), OK, "");
    const WGPUCommandBuffer commands = wgpuCommandEncoderFinish(options.encoder, NULL);
    wgpuQueueSubmit(queue, 1, &commands);
    EXPECT(acme_wgpu_check_flag(kernel, queue, options.flag), ERROR_INDEX, "out of range");
    EXPECT(acme_wgpu_check_flag(kernel, queue, options.flag), OK, "");

    const acme_wgpu_buffer out = outputs[0].buffer, data = inputs[0].buffer;
    outputs[0].buffer.offset = 8;
    EXPECT(acme_wgpu_run(kernel, queue, inputs, outputs, NULL, workspace), ERROR_ALIGNMENT,
            "multiple of 256");
    outputs[0].buffer = (acme_wgpu_buffer){new_buffer(device, 0, 4), 0, 4};
    EXPECT(acme_wgpu_run(kernel, queue, inputs, outputs, NULL, workspace), ERROR_DRIVER, "STORAGE");
    outputs[0].buffer = out;
    inputs[0] =
            (acme_wgpu_tensor){{new_buffer(device, WGPUBufferUsage_Storage, 1 << 28), 0, 1 << 28}, {2, {1 << 26, 1}}, NULL};
    EXPECT(acme_wgpu_run(kernel, queue, inputs, outputs, NULL, workspace), ERROR_UNSUPPORTED,
            "maxStorageBufferBindingSize");
    inputs[0] = (acme_wgpu_tensor){data, {2, {2, 1}}, NULL};
    EXPECT(acme_wgpu_run(kernel, queue, inputs, outputs, NULL, workspace), OK, "");

    wgpuDeviceDestroy(device);
    EXPECT(acme_wgpu_run(kernel, queue, inputs, outputs, NULL, workspace), ERROR_DRIVER, "lost");
    EXPECT(acme_wgpu_check(kernel, queue, workspace), ERROR_DRIVER, "lost");
    acme_wgpu_destroy(kernel);
    EXPECT(acme_wgpu_create(&bag_wgpu, instance, new_device(instance), &kernel), OK, "");
    acme_wgpu_destroy(kernel);
    puts("all as promised");
    return EXIT_SUCCESS;
}
