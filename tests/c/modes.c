/* Sums subnormal numbers from threads that flush them and round upward, on each kind of pool. */
#include <fenv.h>
#include <stdio.h>
#include <string.h>

#include "native/row_sum.h"

enum { ROWS = 4096, COLUMNS = 256 };
static float x[ROWS][COLUMNS], want[ROWS], got[ROWS];

static void flush_and_round_up(void)
{
    fesetround(FE_UPWARD);
#ifdef __x86_64__
    __builtin_ia32_ldmxcsr(__builtin_ia32_stmxcsr() | 0x8040);
#else
    uint64_t mode;
    __asm__ volatile("mrs %0, fpcr" : "=r"(mode));
    __asm__ volatile("msr fpcr, %0" : : "r"(mode | 1 << 24));
#endif
}

static int still_flushes(void)
{
    volatile float tiny = 1e-40f;
    return tiny + tiny == 0 && fegetround() == FE_UPWARD;
}

static void in_turn(void *kept_mode, size_t count, void (*task)(void *, size_t), void *context)
{
    for (size_t n = 0; n < count; ++n) {
        task(context, n);
        *(int *)kept_mode &= still_flushes();
    }
}

static int sums_agree(acme_native_kernel *kernel, const acme_native_parallel_for *threads, float *sums)
{
    const acme_native_tensor in = {{x, 0, sizeof x}, {2, {ROWS, COLUMNS}}, NULL};
    const acme_native_tensor out = {{sums, 0, sizeof want}, {2, {ROWS, 1}}, NULL};
    memset(sums, 0, sizeof want);
    return acme_native_run(kernel, threads, &in, &out, NULL, (acme_native_buffer){0}) == 0
            && memcmp(sums, want, sizeof want) == 0;
}

int main(void)
{
    for (int n = 0; n < ROWS * COLUMNS; ++n) {
        x[n / COLUMNS][n % COLUMNS] = n / COLUMNS % 2 ? 1e-41f : 1.0f / (float)(n + 1);
    }
    acme_native_kernel *alone, *pooled;
    acme_native_create_with(acme_native_find("row_sum"), &(acme_options){.units = 1}, &alone);
    acme_native_create(acme_native_find("row_sum"), &pooled);
    sums_agree(alone, NULL, want);
    int kept_mode = want[1] > 0;
    flush_and_round_up(); /* which the pool's threads inherit */
    const acme_native_parallel_for own = {in_turn, &kept_mode};
    printf("alone %d, ", sums_agree(alone, NULL, got));
    printf("pool %d, ", sums_agree(pooled, NULL, got));
    printf("own %d, ", sums_agree(pooled, &own, got));
    printf("mode kept %d\n", kept_mode && still_flushes());
    return 0;
}
