/* Every refusal of the C interface, on the backend that API names. Built with the sanitizers. */
#include "device.h"

/* Runs a good call with one thing changed, which a plan that is kept must not hide. */
#define REFUSED(change, status, words) \
    { \
        API(tensor) in[2] = {inputs[0], inputs[1]}, out = output; \
        API(buffer) scratch = workspace; \
        int64_t rows = 3, *values = &rows; \
        EXPECT(!after_a_run || API(run)(kernel, queue, in, &out, values, scratch) == ACME_OK); \
        change; \
        EXPECT(API(run)(kernel, queue, in, &out, values, scratch) == ACME_ERROR_##status); \
        EXPECT(strstr(API(last_error)(kernel), words)); \
    }

int main(void)
{
    static float grad[5] = {-1, 1, 2, 3, 4}, result[7], spare[1024];
    const int64_t indices[3] = {2, -1, 3}, transposed[2] = {1, 2}, rows = 3;
    const API(op) *op = API(find)("table_grad");
    API(kernel) *kernel = NULL;
    open_device();
    EXPECT(op && !API(find)("nothing") && !API(ops)[2] && op->value_count == 1);
    EXPECT(create(NULL, NULL, &kernel) == ACME_ERROR_ARGUMENT && !kernel);
    EXPECT(create(op, NULL, &kernel) == ACME_OK);

    memset(spare, 0x7b, sizeof spare);
    API(tensor) inputs[2] = {
        {{upload(grad, sizeof grad), 4, 16}, {2, {2, 2}}, NULL},
        {{upload(indices, sizeof indices), 0, 16}, {1, {2}}, NULL},
    };
    API(tensor) output = {{upload(spare, sizeof result), 4, 24}, {0, {0}}, NULL};
    API(buffer) workspace = {upload(spare, sizeof spare), 3, 0};
    EXPECT(API(query)(kernel, inputs, &rows, &output.shape, &workspace.bytes) == ACME_OK);
    EXPECT(output.shape.rank == 2 && output.shape.extents[0] == 3 && output.shape.extents[1] == 2);

    for (int after_a_run = 0; after_a_run <= 1; ++after_a_run) {
        REFUSED(in[0].shape.rank = 1, RANK, "grad must have rank 2")
        REFUSED(in[0].shape.rank = 99, RANK, "limit")
        REFUSED(in[1].shape.extents[0] = 1, SHAPE, "indices must have shape [2], not [1]")
        REFUSED(in[0].shape.extents[1] = -2, SHAPE, "negative")
        REFUSED(out.shape.extents[0] = 2, SHAPE, "out must have shape [3, 2]")
        REFUSED(in[0].strides = transposed, STRIDE, "strides [2, 1]")
        REFUSED(out.strides = transposed, STRIDE, "out")
        REFUSED(rows = -1, VALUE, "rows")
        REFUSED(values = NULL, VALUE, "NULL")
        REFUSED(rows = INT64_MAX, OVERFLOW, "2^63")
        REFUSED(--out.buffer.bytes, BUFFER, "24 bytes")
        REFUSED(in[1].buffer.memory = 0, BUFFER, "indices")
        REFUSED(in[0].buffer.offset = 2, ALIGNMENT, "4 bytes")
        REFUSED(--scratch.bytes, WORKSPACE, "workspace")
        REFUSED(in[0].buffer = out.buffer, OVERLAP, "out overlaps grad")
        download(result, output.buffer.memory);
        EXPECT(after_a_run || memcmp(result, spare, sizeof result) == 0);
    }

    const float wanted[6] = {0, 0, 0, 0, 4, 6};
    inputs[1].buffer.offset = 8;
    EXPECT(API(run)(kernel, queue, inputs, &output, &rows, workspace) == ACME_OK);
    EXPECT(API(check)(kernel, queue, workspace) == ACME_ERROR_INDEX);
    inputs[1].buffer.offset = 0;
    EXPECT(API(run)(kernel, queue, inputs, &output, &rows, workspace) == ACME_OK);
    EXPECT(API(check)(kernel, queue, workspace) == ACME_OK);
    download(result, output.buffer.memory);
    EXPECT(result[0] == spare[0] && memcmp(result + 1, wanted, sizeof wanted) == 0);

#if !defined(ON_CUDA)
    EXPECT(API(run)(kernel, NULL, inputs, &output, &rows, workspace) == ACME_ERROR_DRIVER);
#elif defined(ON_STANDIN)
    /* Fail each driver call of a handle's life in turn. */
    const long live = standin_live_objects();
    for (int calls = 0, status = 1; status; ++calls) {
        API(kernel) *other;
        standin_fail_after(calls);
        status = create(op, NULL, &other);
        status = status ? status : API(run)(other, queue, inputs, &output, &rows, workspace);
        status = status ? status : API(check)(other, queue, workspace);
        API(destroy)(other);
        EXPECT((status == ACME_ERROR_DRIVER || calls > 5) && standin_live_objects() == live);
    }
    standin_fail_after(-1);
#endif
    API(destroy)(kernel);

    char error[200];
#ifdef ON_CUDA
    acme_options options = {0, 0, 0, error, sizeof error};
    CUcontext context;
    cuCtxPopCurrent(&context);
    EXPECT(create(op, &options, &kernel) == ACME_ERROR_DRIVER && strstr(error, "cuCtxGetDevice"));
    cuCtxPushCurrent(context);
#else
    acme_options options = {ACME_SCHEDULE_CPU, 0, 0, error, sizeof error};
    EXPECT(create(op, &options, &kernel) == ACME_ERROR_UNSUPPORTED && strstr(error, "cpu schedule"));
#endif
    const int64_t many = INT64_C(1) << 31;
    EXPECT(create(API(find)("narrow"), NULL, &kernel) == ACME_OK);
    EXPECT(API(query)(kernel, inputs, &many, NULL, NULL) == ACME_ERROR_WIDTH);
    API(destroy)(kernel);
    for (int status = 0; status <= ACME_ERROR_STALE; ++status) {
        EXPECT(strcmp(acme_status_message(status), acme_status_message(status + 1)) != 0);
    }
    puts("all refused");
    return 0;
}
