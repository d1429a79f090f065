/* Gathers two columns of a matrix with the stock library's any-rank gather. */
#include <stdio.h>
#include <stdlib.h>

#include "native/gather_b4.h"

static opsmith_native_kernel *kernel;

static void require(int status)
{
    if (status != OPSMITH_OK) {
        fprintf(stderr, "%s: %s\n", opsmith_status_message(status), opsmith_native_last_error(kernel));
        exit(EXIT_FAILURE);
    }
}

int main(void)
{
    require(opsmith_native_create(&gather_b4_native, &kernel));

    float data[2][3] = {{1, 2, 3}, {4, 5, 6}}, result[2][2];
    int64_t indices[2] = {-1, 0};
    const int64_t axis = 1;
    const opsmith_native_tensor inputs[] = {
        {{data, 0, sizeof data}, {2, {2, 3}}, NULL},
        {{indices, 0, sizeof indices}, {1, {2}}, NULL},
    };
    opsmith_native_tensor out = {{result, 0, sizeof result}, {0, {0}}, NULL};
    size_t workspace_bytes;
    require(opsmith_native_query(kernel, inputs, &axis, &out.shape, &workspace_bytes));
    const opsmith_native_buffer workspace = {malloc(workspace_bytes), 0, workspace_bytes};

    /* In place of NULL, a runtime passes its own parallel-for. */
    require(opsmith_native_run(kernel, NULL, inputs, &out, &axis, workspace));
    require(opsmith_native_check(kernel, NULL, workspace));
    printf("[%d, %d]: %g %g %g %g\n", (int)out.shape.extents[0], (int)out.shape.extents[1],
            result[0][0], result[0][1], result[1][0], result[1][1]);

    opsmith_native_destroy(kernel);
    free(workspace.memory);
    return EXIT_SUCCESS;
}
