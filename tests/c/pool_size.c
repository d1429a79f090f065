/* Prints how many threads a call leaves, and the cores of the freest. Its argument is `units`. */
#define _GNU_SOURCE
#include <dirent.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "native/row_sum.h"

enum { ROWS = 4096, COLUMNS = 256 };
static float x[ROWS][COLUMNS], sums[ROWS];

/* Returns their number. */
static int look_at_threads(int *most_cores)
{
    int threads = 0;
    DIR *folder = opendir("/proc/self/task");
    for (struct dirent *entry; (entry = readdir(folder));) {
        cpu_set_t cores;
        if (atoi(entry->d_name) && sched_getaffinity(atoi(entry->d_name), sizeof cores, &cores) == 0) {
            ++threads;
            *most_cores = CPU_COUNT(&cores) > *most_cores ? CPU_COUNT(&cores) : *most_cores;
        }
    }
    closedir(folder);
    return threads;
}

int main(int count, char **arguments)
{
    const acme_options options = {.units = count > 1 ? atoi(arguments[1]) : 0};
    const acme_native_tensor in = {{x, 0, sizeof x}, {2, {ROWS, COLUMNS}}, NULL};
    const acme_native_tensor out = {{sums, 0, sizeof sums}, {2, {ROWS, 1}}, NULL};
    acme_native_kernel *kernel;
    acme_native_create_with(acme_native_find("row_sum"), &options, &kernel);
    acme_native_run(kernel, NULL, &in, &out, NULL, (acme_native_buffer){0});
    int most_cores = 0, threads = 0;
    /* A new thread may not have run yet. */
    for (int tries = 0; (threads = look_at_threads(&most_cores)) > most_cores && tries < 1000; ++tries) {
        usleep(10000);
    }
    printf("%d on %d\n", threads, most_cores);
    return 0;
}
