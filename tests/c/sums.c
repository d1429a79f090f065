/* Prints the width of the build that it got, and sums that fast math would change. */
#include <stdio.h>
#include <string.h>

#include "native/row_sum.h"

enum { ROWS = 2, COLUMNS = 1 << 22 };
static float x[ROWS][COLUMNS], sums[ROWS];

int main(void)
{
    for (int n = 0; n < COLUMNS; ++n) {
        x[0][n] = n ? 0.1f : 1e9f;
    }
    const uint32_t infinity = 0x7f800000;
    memcpy(&x[1][5], &infinity, sizeof infinity);

    acme_native_kernel *kernel;
    char error[200];
    const acme_options options = {.error = error, .error_bytes = sizeof error};
    if (acme_native_create_with(&row_sum_native, &options, &kernel) != 0) {
        return puts(error) < 0;
    }
    static char scratch[1 << 16];
    const acme_native_tensor in = {{x, 0, sizeof x}, {2, {ROWS, COLUMNS}}, NULL};
    const acme_native_tensor out = {{sums, 0, sizeof sums}, {2, {ROWS, 1}}, NULL};
    const int status = acme_native_run(kernel, NULL, &in, &out, NULL, (acme_native_buffer){scratch, 0, sizeof scratch});
    printf("%d %d %.0f %f\n", status, acme_native_vector_bits(kernel), (double)sums[0], (double)sums[1]);
    acme_native_destroy(kernel);
    return 0;
}
