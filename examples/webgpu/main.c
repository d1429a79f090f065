/* Looks up two rows of a table, on the first WebGPU adapter. */
#include <stdio.h>
#include <stdlib.h>

#include "webgpu/embedding.h"

static opsmith_wgpu_kernel *kernel;
static int is_answered;

static void require(int status)
{
    if (status != OPSMITH_OK) {
        fprintf(stderr, "%s: %s\n", opsmith_status_message(status), opsmith_wgpu_last_error(kernel));
        exit(EXIT_FAILURE);
    }
}

static void answer(int has_succeeded, WGPUStringView message)
{
    if (!has_succeeded) {
        fprintf(stderr, "%.*s\n", (int)message.length, message.data);
        exit(EXIT_FAILURE);
    }
    is_answered = 1;
}

static void wait_for_answer(WGPUInstance instance)
{
    while (!is_answered) {
        wgpuInstanceProcessEvents(instance);
    }
    is_answered = 0;
}

static void on_adapter(WGPURequestAdapterStatus status, WGPUAdapter adapter, WGPUStringView message,
        void *result, void *unused)
{
    *(WGPUAdapter *)result = adapter;
    answer(status == WGPURequestAdapterStatus_Success, message);
}

static void on_device(WGPURequestDeviceStatus status, WGPUDevice device, WGPUStringView message,
        void *result, void *unused)
{
    *(WGPUDevice *)result = device;
    answer(status == WGPURequestDeviceStatus_Success, message);
}

static void on_mapped(WGPUMapAsyncStatus status, WGPUStringView message, void *unused, void *also_unused)
{
    answer(status == WGPUMapAsyncStatus_Success, message);
}

static opsmith_wgpu_buffer allocate(WGPUDevice device, WGPUQueue queue, size_t bytes, const void *contents)
{
    const WGPUBufferUsage usage = WGPUBufferUsage_Storage | WGPUBufferUsage_CopySrc | WGPUBufferUsage_CopyDst;
    const WGPUBuffer buffer =
            wgpuDeviceCreateBuffer(device, &(WGPUBufferDescriptor){.usage = usage, .size = bytes});
    if (contents) {
        wgpuQueueWriteBuffer(queue, buffer, 0, contents, bytes);
    }
    return (opsmith_wgpu_buffer){buffer, 0, bytes};
}

/* The memory stays mapped until the program ends. */
static const void *read_back(WGPUInstance instance, WGPUDevice device, WGPUQueue queue,
        opsmith_wgpu_buffer from)
{
    const WGPUBuffer copy = wgpuDeviceCreateBuffer(device,
            &(WGPUBufferDescriptor){.usage = WGPUBufferUsage_MapRead | WGPUBufferUsage_CopyDst,
                    .size = from.bytes});
    const WGPUCommandEncoder encoder = wgpuDeviceCreateCommandEncoder(device, NULL);
    wgpuCommandEncoderCopyBufferToBuffer(encoder, from.memory, from.offset, copy, 0, from.bytes);
    const WGPUCommandBuffer commands = wgpuCommandEncoderFinish(encoder, NULL);
    wgpuQueueSubmit(queue, 1, &commands);
    wgpuBufferMapAsync(copy, WGPUMapMode_Read, 0, from.bytes,
            (WGPUBufferMapCallbackInfo){.mode = WGPUCallbackMode_AllowProcessEvents, .callback = on_mapped});
    wait_for_answer(instance);
    return wgpuBufferGetConstMappedRange(copy, 0, from.bytes);
}

int main(void)
{
    const WGPUInstance instance = wgpuCreateInstance(NULL);
    WGPUAdapter adapter;
    WGPUDevice device;
    wgpuInstanceRequestAdapter(instance, NULL, (WGPURequestAdapterCallbackInfo){
            .mode = WGPUCallbackMode_AllowProcessEvents, .callback = on_adapter, .userdata1 = &adapter});
    wait_for_answer(instance);
    wgpuAdapterRequestDevice(adapter, NULL, (WGPURequestDeviceCallbackInfo){
            .mode = WGPUCallbackMode_AllowProcessEvents, .callback = on_device, .userdata1 = &device});
    wait_for_answer(instance);
    const WGPUQueue queue = wgpuDeviceGetQueue(device);
    require(opsmith_wgpu_create(&embedding_wgpu, instance, device, &kernel));

    const float table[3][2] = {{1, 2}, {3, 4}, {5, 6}};
    const int32_t tokens[2] = {-1, 0};
    const opsmith_wgpu_tensor inputs[] = {
        {allocate(device, queue, sizeof table, table), {2, {3, 2}}, NULL},
        {allocate(device, queue, sizeof tokens, tokens), {1, {2}}, NULL},
    };
    opsmith_wgpu_tensor out = {allocate(device, queue, 4 * sizeof(float), NULL), {0, {0}}, NULL};
    size_t workspace_bytes;
    require(opsmith_wgpu_query(kernel, inputs, NULL, &out.shape, &workspace_bytes));
    const opsmith_wgpu_buffer workspace = allocate(device, queue, workspace_bytes, NULL);

    require(opsmith_wgpu_run(kernel, queue, inputs, &out, NULL, workspace));
    require(opsmith_wgpu_check(kernel, queue, workspace));
    const float *rows = read_back(instance, device, queue, out.buffer);
    printf("[%d, %d]: %g %g %g %g\n", (int)out.shape.extents[0], (int)out.shape.extents[1],
            rows[0], rows[1], rows[2], rows[3]);
    opsmith_wgpu_destroy(kernel);
    return EXIT_SUCCESS;
}
