/* A team on small stacks runs a scatter of several launches, again and again with no barrier. */
#define _POSIX_C_SOURCE 200809L
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "native/add_rows.h"

enum { ROWS = 20000, COLUMNS = 3, UPDATES = 100000, ROUNDS = 30, MOST_MEMBERS = 7 };
static float data[ROWS][COLUMNS], updates[UPDATES][COLUMNS], want[ROWS][COLUMNS], got[ROUNDS][ROWS][COLUMNS];
static int64_t indices[UPDATES];
static acme_native_tensor inputs[] = {
    {{data, 0, sizeof data}, {2, {ROWS, COLUMNS}}, NULL},
    {{indices, 0, sizeof indices}, {1, {UPDATES}}, NULL},
    {{updates, 0, sizeof updates}, {2, {UPDATES, COLUMNS}}, NULL},
};
static acme_native_kernel *kernel;
static acme_native_buffer workspace;
static int team_size, wrong[MOST_MEMBERS];

/* Every third round has too short an output, which each member must be told. */
static int is_wrong(int member, int round)
{
    const acme_native_tensor out = {{got[round], 0, sizeof want - (round % 3 == 2)}, {2, {ROWS, COLUMNS}}, NULL};
    const int status = acme_native_run_in_team(kernel, member, team_size, inputs, &out, NULL, workspace, NULL);
    return round % 3 == 2 ? status != ACME_ERROR_BUFFER : status || memcmp(got[round], want, sizeof want);
}

static void *take_part(void *own)
{
    for (int round = 0; round < ROUNDS; ++round) {
        *(int *)own += is_wrong((int)((int *)own - wrong), round);
    }
    return NULL;
}

int main(void)
{
    for (int n = 0; n < UPDATES; ++n) {
        indices[n] = rand() % ROWS;
        updates[n][n % COLUMNS] = 1.0f / (float)(n + 1);
    }
    const acme_native_tensor out = {{want, 0, sizeof want}, {2, {ROWS, COLUMNS}}, NULL};
    acme_native_create_with(&add_rows_native, &(acme_options){.units = 1}, &kernel);
    acme_native_query(kernel, inputs, NULL, NULL, &workspace.bytes);
    workspace.memory = malloc(workspace.bytes);
    const int status = acme_native_run(kernel, NULL, inputs, &out, NULL, workspace);
    printf("%d %s, wrong:", status, acme_native_last_variant(kernel));

    pthread_attr_t small;
    pthread_attr_init(&small);
    pthread_attr_setstacksize(&small, 128 << 10);
    for (team_size = MOST_MEMBERS; team_size > 0; team_size /= 2) {
        pthread_t threads[MOST_MEMBERS];
        int total = 0;
        memset(got, 0, sizeof got);
        for (int n = 0; n < team_size; ++n) {
            pthread_create(&threads[n], &small, take_part, &wrong[n]);
        }
        for (int n = 0; n < team_size; ++n) {
            pthread_join(threads[n], NULL);
            total += wrong[n];
        }
        printf(" %d", total);
    }

    team_size = 3;
    memset(got, 0, sizeof got);
    printf(", in turn: %d", is_wrong(2, 0) + is_wrong(0, 0) + is_wrong(1, 0));
    const int stranger = acme_native_run_in_team(kernel, 3, 3, inputs, &out, NULL, workspace, NULL);
    printf(", %s\n", acme_status_message(stranger));
    acme_native_destroy(kernel);
    free(workspace.memory);
    return 0;
}
