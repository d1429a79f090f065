/* Loads a library, runs a kernel on its pool, and unloads it, many times. Prints the most threads
 * that were seen: during a run, after one of two handles is destroyed, after both, and after dlclose. */
#define _GNU_SOURCE
#include <dirent.h>
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "native/row_sum.h"

#define CALL(name, ...) ((__typeof__(&acme_native_##name))dlsym(library, "acme_native_" #name))(__VA_ARGS__)

enum { ROWS = 4096, COLUMNS = 256 };
static float x[ROWS][COLUMNS], sums[ROWS];
static int most[4];

/* A thread that has been joined may be listed for a moment more. */
static void count_threads(int step, int expected)
{
    int threads = 0;
    for (int tries = 0; tries < 1000 && threads != expected; ++tries) {
        DIR *folder = opendir("/proc/self/task");
        threads = 0;
        for (struct dirent *entry; (entry = readdir(folder));) {
            threads += atoi(entry->d_name) > 0;
        }
        closedir(folder);
        usleep(threads == expected ? 0 : 1000);
    }
    most[step] = threads > most[step] ? threads : most[step];
}

int main(int count, char **arguments)
{
    const acme_native_tensor in = {{x, 0, sizeof x}, {2, {ROWS, COLUMNS}}, NULL};
    const acme_native_tensor out = {{sums, 0, sizeof sums}, {2, {ROWS, 1}}, NULL};
    for (int round = 0; round < 40; ++round) {
        void *library = dlopen(arguments[count - 1], RTLD_NOW);
        acme_native_kernel *first, *second;
        CALL(create, CALL(find, "row_sum"), &first);
        CALL(create, CALL(find, "row_sum"), &second);
        CALL(run, first, NULL, &in, &out, NULL, (acme_native_buffer){0});
        count_threads(0, 2);
        CALL(destroy, first);
        count_threads(1, 2);
        CALL(run, second, NULL, &in, &out, NULL, (acme_native_buffer){0});
        if (round % 2) { /* the other rounds leak it */
            CALL(destroy, second);
            count_threads(2, 1);
        }
        dlclose(library);
        count_threads(3, 1);
    }
    printf("%d %d %d %d\n", most[0], most[1], most[2], most[3]);
    return 0;
}
