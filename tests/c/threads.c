/* Sums rows on a host's own parallel-for and on the default pool, before and after a fork. */
#define _POSIX_C_SOURCE 200809L
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "native/row_sum.h"

enum { ROWS = 4096, COLUMNS = 256 };
static float x[ROWS][COLUMNS], sums[ROWS];

static void backwards(void *loops, size_t count, void (*task)(void *, size_t), void *context)
{
    ++*(int *)loops;
    while (count--) {
        task(context, count);
    }
}

static int is_right(acme_native_kernel *kernel, const acme_native_parallel_for *threads, int rows)
{
    const acme_native_tensor in = {{x, 0, sizeof x}, {2, {rows, COLUMNS}}, NULL};
    const acme_native_tensor out = {{sums, 0, sizeof sums}, {2, {rows, 1}}, NULL};
    int right = acme_native_run(kernel, threads, &in, &out, NULL, (acme_native_buffer){0}) == 0;
    for (int row = 0; row < rows; ++row) {
        right &= sums[row] == (float)(row * COLUMNS);
        sums[row] = -1;
    }
    return right;
}

int main(void)
{
    for (int n = 0; n < ROWS * COLUMNS; ++n) {
        x[n / COLUMNS][n % COLUMNS] = (float)(n / COLUMNS);
    }
    acme_native_kernel *kernel;
    char error[200];
    const acme_options options = {.error = error, .error_bytes = sizeof error};
    if (acme_native_create_with(acme_native_find("row_sum"), &options, &kernel) != 0) {
        return puts(error) < 0;
    }
    int loops = 0, status;
    const acme_native_parallel_for own = {backwards, &loops};
    printf("small %d", is_right(kernel, &own, 8));
    printf(" in %d loops, ", loops);
    printf("large %d", is_right(kernel, &own, ROWS));
    printf(" in %d, pool %d, ", loops, is_right(kernel, NULL, ROWS));
    if (fork() == 0) {
        _exit(is_right(kernel, NULL, ROWS));
    }
    wait(&status);
    printf("child %d\n", WEXITSTATUS(status));
    acme_native_destroy(kernel);
    return 0;
}
