/* What a runtime needs beyond one call: descriptions, saved programs, one flag, and events. */
#include "device.h"

static API(kernel) *kernel;
static const int64_t rows = 3;
static const float wanted[6] = {0, 0, 0, 0, 4, 6};
static float result[6], zeros[1024];
static API(tensor) inputs[2], output;
static API(buffer) workspace;

static void describe(const API(op) *op)
{
    const acme_info info = API(info)(op);
    EXPECT(!strcmp(info.op, "gather_grad") && !strcmp(info.value_names[0], "rows"));
    EXPECT(!strcmp(info.tensors[1].name, "indices") && !strcmp(info.tensors[1].dtype, "int64"));
    EXPECT(info.tensors[2].rank == 2 && info.tensors[2].size == 4);
    EXPECT(API(find_node)("/block/Grad") == op && API(find_node)("\"?\?/\n\xc3\xa9") == op);
    EXPECT(!API(find_node)("other") && !API(find_node)(NULL) && !API(find_node)("relu"));
    EXPECT(API(is_fused)("relu") && !API(is_fused)("/block/Grad") && !API(is_fused)("other"));
}

static void save_and_load(const API(op) *op)
{
    unsigned char *saved;
    void *given;
    size_t bytes;
    EXPECT(API(save)(kernel, &given, &bytes) == ACME_OK);
    API(destroy)(kernel);
    saved = given;
    EXPECT(load(API(find)("narrow"), saved, bytes, &kernel) == ACME_ERROR_STALE && !kernel);
    EXPECT(load(op, NULL, bytes, &kernel) == ACME_ERROR_STALE);
    for (size_t place = 0; place < bytes; place = place * 2 + 1) {
        EXPECT(load(op, saved, place, &kernel) == ACME_ERROR_STALE);
        saved[place] ^= 1;
        EXPECT(load(op, saved, bytes, &kernel) == ACME_ERROR_STALE);
        saved[place] ^= 1;
    }
    EXPECT(load(op, saved, bytes, &kernel) == ACME_OK);
    free(saved);
}

static void share_a_flag(void)
{
    API(run_options) options = {0};
    options.flag = (API(buffer)){upload(zeros, 8), 4, 4};
    for (int has_bad_index = 1; has_bad_index >= 0; --has_bad_index) {
        for (int n = has_bad_index; n >= 0; --n) { /* a good run follows the bad one */
            inputs[1].buffer.offset = 8 * (size_t)n;
            EXPECT(API(run_with)(kernel, queue, inputs, &output, &rows, workspace, &options) == ACME_OK);
        }
        EXPECT(API(check_flag)(kernel, queue, options.flag) == has_bad_index * ACME_ERROR_INDEX);
    }
    download(result, output.buffer.memory);
    EXPECT(memcmp(result, wanted, sizeof wanted) == 0);
    options.flag.offset = 2;
    EXPECT(API(run_with)(kernel, queue, inputs, &output, &rows, workspace, &options) == ACME_ERROR_ALIGNMENT);
    options.flag = inputs[0].buffer;
    EXPECT(API(run_with)(kernel, queue, inputs, &output, &rows, workspace, &options) == ACME_ERROR_OVERLAP);
}

#ifndef ON_CUDA
static void follow_events(void)
{
    for (int turn = 0; turn < 40; ++turn) {
        cl_event gate = clCreateUserEvent(context, NULL), done = NULL;
        cl_int state;
        const API(run_options) options = {1, &gate, turn % 2 ? &done : NULL, {NULL, 0, 0}};
        clEnqueueWriteBuffer(queue, output.buffer.memory, CL_TRUE, 0, sizeof result, zeros, 0, NULL, NULL);
        EXPECT(API(run_with)(kernel, queue, inputs, &output, &rows, workspace, &options) == ACME_OK);
        if (done) {
            clGetEventInfo(done, CL_EVENT_COMMAND_EXECUTION_STATUS, sizeof state, &state, NULL);
            EXPECT(state > CL_RUNNING);
        }
        cl_event read;
        clEnqueueReadBuffer(queue, output.buffer.memory, CL_FALSE, 0, sizeof result, result,
                done != NULL, done ? &done : NULL, &read);
        clSetUserEventStatus(gate, CL_COMPLETE);
        clWaitForEvents(1, &read);
        EXPECT(memcmp(result, wanted, sizeof wanted) == 0);
    }
}

static void refuse_overlapping_sub_buffers(void)
{
    const cl_buffer_region second_half = {2048, 2048};
    const cl_mem whole = upload(zeros, sizeof zeros);
    API(tensor) in[2] = {inputs[0], inputs[1]}, out = output;
    out.buffer.memory = clCreateSubBuffer(whole, 0, CL_BUFFER_CREATE_TYPE_REGION, &second_half, NULL);
    in[0].buffer = (API(buffer)){whole, 2040, 16};
    EXPECT(API(run)(kernel, queue, in, &out, &rows, workspace) == ACME_ERROR_OVERLAP);
    in[0].buffer.offset = 0;
    EXPECT(API(run)(kernel, queue, in, &out, &rows, workspace) == ACME_OK);
    clFinish(queue);
}
#endif

int main(void)
{
    const float grad[4] = {1, 2, 3, 4};
    const int64_t indices[3] = {2, -1, 3};
    const API(op) *op = API(find)("table_grad");
    open_device();
    describe(op);
    inputs[0] = (API(tensor)){{0, 0, 0}, {2, {2, 2}}, NULL};
    inputs[1] = (API(tensor)){{0, 0, 0}, {1, {2}}, NULL};
    EXPECT(create(op, NULL, &kernel) == ACME_OK);
#ifndef ON_CUDA
    EXPECT(API(warm)(kernel, queue, inputs, &rows) == ACME_OK);
    EXPECT(API(warm)(kernel, queue, inputs, NULL) == ACME_ERROR_VALUE);
#endif
    save_and_load(op);

    inputs[0].buffer = (API(buffer)){upload(grad, sizeof grad), 0, 16};
    inputs[1].buffer = (API(buffer)){upload(indices, sizeof indices), 0, 16};
    output = (API(tensor)){{upload(zeros, sizeof result), 0, 24}, {2, {3, 2}}, NULL};
    workspace = (API(buffer)){upload(zeros, sizeof zeros), 0, sizeof zeros};
    share_a_flag();
#ifndef ON_CUDA
    follow_events();
    refuse_overlapping_sub_buffers();
#endif
    API(destroy)(kernel);
    puts("all served");
    return 0;
}
