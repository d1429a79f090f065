/* SPDX-License-Identifier: MIT */
/* Whether this CPU can run a build. Compilers' own tests do not know every extension that they use. */
#ifndef NATIVE_CPU_H
#define NATIVE_CPU_H

#include "_opsmith_code.h"

#if defined(__x86_64__) || defined(__i386__)
#include <cpuid.h>

enum { LEAF_1_ECX, LEAF_7_EBX, LEAF_7_ECX, LEAF_7_EDX, LEAF_7_1_EAX, LEAF_7_1_EDX, EXTENDED_ECX, CPU_WORDS };

static void cpu_read_words(unsigned *words)
{
    unsigned other, subleaves = 0;
    __get_cpuid(1, &other, &other, &words[LEAF_1_ECX], &other);
    __get_cpuid_count(7, 0, &subleaves, &words[LEAF_7_EBX], &words[LEAF_7_ECX], &words[LEAF_7_EDX]);
    if (subleaves >= 1) {
        __get_cpuid_count(7, 1, &words[LEAF_7_1_EAX], &other, &other, &words[LEAF_7_1_EDX]);
    }
    __get_cpuid(0x80000001, &other, &other, &words[EXTENDED_ECX], &other);

    /* Registers that the system does not save are as good as absent. */
    unsigned saved = 0;
    if (words[LEAF_1_ECX] >> 27 & 1) {
        __asm__ volatile("xgetbv" : "=a"(saved), "=d"(other) : "c"(0));
    }
#ifdef __APPLE__
    saved |= 0xe0; /* macOS starts to save AVX-512's at their first use */
#endif
    if ((saved & 0x06) != 0x06) {
        words[LEAF_1_ECX] &= ~(1u << 28);
    }
    if ((saved & 0xe0) != 0xe0) {
        words[LEAF_7_EBX] &= ~(1u << 16);
    }
    if (!(saved >> 19 & 1)) {
        words[LEAF_7_1_EDX] &= ~(1u << 21);
    }
}

/* CPUID takes many microseconds in a virtual machine, so its answers are kept. */
static int cpu_has(int word, int bit)
{
    static unsigned kept[CPU_WORDS];
    static int are_kept;
    if (!__atomic_load_n(&are_kept, __ATOMIC_ACQUIRE)) {
        unsigned words[CPU_WORDS] = {0};
        cpu_read_words(words);
        for (int n = 0; n < CPU_WORDS; ++n) {
            __atomic_store_n(&kept[n], words[n], __ATOMIC_RELAXED);
        }
        __atomic_store_n(&are_kept, 1, __ATOMIC_RELEASE);
    }
    return (int)(__atomic_load_n(&kept[word], __ATOMIC_RELAXED) >> bit & 1);
}

/* The name of an extension that the build needs and this CPU lacks, or NULL. */
static const char *cpu_lacks(const native_code *code)
{
    const char *is_used = code->extensions;
#define CPU_REQUIRE(name, macro, word, bit) \
    if (*is_used++ == '1' && !cpu_has(word, bit)) { \
        return name; \
    }
    NATIVE_EXTENSIONS(CPU_REQUIRE)
    return NULL;
}

#else

static const char *cpu_lacks(const native_code *code)
{
    (void)code;
    return NULL;
}

#endif

#endif
