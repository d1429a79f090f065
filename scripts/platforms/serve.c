/* Runs the calls that arrive on its input, and sends back their outputs. Every number has 64 bits.
 * Each call runs on threads with 128 KiB of stack: a team, or one that uses the library's pool. */
#include <stdio.h>
#include <stdlib.h>
#ifdef _WIN32
#include <fcntl.h>
#include <io.h>
#endif
#ifndef __wasm__
#include <pthread.h>
#endif

#include "native/opsmith_native.h"

enum { MOST_TENSORS = 16, MOST_VALUES = 256, MOST_MEMBERS = 8 };

static struct {
    int64_t op, is_wide, is_in_place, team_size;
} request;
static opsmith_native_kernel *kernel;
static opsmith_native_tensor tensors[MOST_TENSORS], *outputs;
static int64_t strides[MOST_TENSORS][OPSMITH_MAX_RANK], values[MOST_VALUES];
static opsmith_native_buffer workspace;
static int statuses[MOST_MEMBERS];

static void receive(void *to, size_t bytes)
{
    if (fread(to, 1, bytes, stdin) != bytes) {
        abort();
    }
}

static void receive_tensor(int slot)
{
    int64_t head[3]; /* its rank, where it starts in a cache line, and its bytes */
    receive(head, sizeof head);
    opsmith_native_tensor *tensor = &tensors[slot];
    tensor->shape.rank = (int)head[0];
    receive(tensor->shape.extents, sizeof(int64_t) * (size_t)head[0]);
    receive(strides[slot], sizeof(int64_t) * (size_t)head[0]);
    tensor->strides = strides[slot];
    char *memory = malloc((size_t)head[2] + 64);
    tensor->buffer = (opsmith_native_buffer){memory, ((size_t)head[1] - (uintptr_t)memory) % 64, (size_t)head[2]};
    receive(memory + tensor->buffer.offset, tensor->buffer.bytes);
}

static void *run(void *status)
{
    const int member = (int)((int *)status - statuses), size = (int)request.team_size;
    *(int *)status = size ? opsmith_native_run_in_team(kernel, member, size, tensors, outputs, values, workspace, NULL)
            : opsmith_native_run(kernel, NULL, tensors, outputs, values, workspace);
    return NULL;
}

static int run_on_threads(void)
{
    const int count = request.team_size ? (int)request.team_size : 1;
#ifdef __wasm__
    for (int n = 0; n < count; ++n) {
        run(&statuses[n]);
    }
#else
    pthread_t threads[MOST_MEMBERS];
    pthread_attr_t small;
    pthread_attr_init(&small);
    if (pthread_attr_setstacksize(&small, 128 << 10) != 0) {
        abort();
    }
    for (int n = 0; n < count; ++n) {
        if (pthread_create(&threads[n], &small, run, &statuses[n]) != 0) {
            abort();
        }
    }
    for (int n = 0; n < count; ++n) {
        pthread_join(threads[n], NULL);
    }
#endif
    return statuses[0] == statuses[count - 1] ? statuses[0] : -1;
}

static void serve(const opsmith_native_op *op)
{
    const int count = op->input_count + op->output_count;
    receive(values, sizeof *values * (size_t)op->value_count);
    for (int slot = 0; slot < count; ++slot) {
        receive_tensor(slot);
    }
    outputs = tensors + op->input_count;
    void *const own_output = outputs->buffer.memory;
    outputs->buffer = request.is_in_place ? tensors->buffer : outputs->buffer;

    workspace.bytes = 0;
    int status = opsmith_native_create_with(op, &(opsmith_options){.wide = (int)request.is_wide}, &kernel);
    status = status ? status : opsmith_native_query(kernel, tensors, values, NULL, &workspace.bytes);
    workspace.memory = malloc(workspace.bytes);
    status = status ? status : run_on_threads();
    status = status ? status : opsmith_native_check(kernel, NULL, workspace);

    const int64_t reply[] = {status, opsmith_native_vector_bits(kernel)};
    fwrite(reply, sizeof reply, 1, stdout);
    for (int n = 0; n < op->output_count; ++n) {
        const opsmith_native_buffer buffer = outputs[n].buffer;
        fwrite((char *)buffer.memory + buffer.offset, 1, buffer.bytes, stdout);
    }
    fflush(stdout);

    opsmith_native_destroy(kernel);
    free(workspace.memory);
    outputs->buffer.memory = own_output;
    for (int slot = 0; slot < count; ++slot) {
        free(tensors[slot].buffer.memory);
    }
}

int main(void)
{
#ifdef _WIN32
    _setmode(_fileno(stdin), _O_BINARY);
    _setmode(_fileno(stdout), _O_BINARY);
#endif
    while (fread(&request, sizeof request, 1, stdin) == 1) {
        serve(opsmith_native_ops[request.op]);
    }
    return EXIT_SUCCESS;
}
