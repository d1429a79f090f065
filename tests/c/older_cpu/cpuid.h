/* Hides AVX-512 from the library, or with HIDE=avx2 in the environment, AVX2 too. */
#include_next <cpuid.h>
#include <stdlib.h>
#include <string.h>

static inline void hiding_cpuid(unsigned leaf, unsigned subleaf, unsigned *a, unsigned *b, unsigned *c, unsigned *d)
{
    const char *hidden = getenv("HIDE");
    __get_cpuid_count(leaf, subleaf, a, b, c, d);
    if (hidden && leaf == 7 && subleaf == 0) {
        *b &= ~(bit_AVX512F | (strcmp(hidden, "avx2") == 0 ? bit_AVX2 : 0));
    }
}
#define __get_cpuid_count hiding_cpuid
