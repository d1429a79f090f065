/* SPDX-License-Identifier: MIT */
/* What a compiled kernel file offers to the code that launches it. */
#ifndef NATIVE_CODE_H
#define NATIVE_CODE_H

#include <stddef.h>
#include <stdint.h>

/* A room is memory that one thread has to itself, for the arrays that are too large for a stack.
 * It starts a page, so that a kernel's speed does not depend on where it happens to lie. */
#define NATIVE_ROOM_ALIGNMENT 4096

/* Runs one work-item. The arguments are the buffers' addresses, and then the sizes. */
typedef void native_entry(const int64_t *arguments, size_t work_item, void *room);

typedef struct {
    native_entry *entry;
    size_t room_bytes;
} native_function;

/* The x86 extensions that a compiler may use unasked: each one's macro, and where CPUID lists it. */
#define NATIVE_EXTENSIONS(EACH) \
    EACH("sse3", __SSE3__, LEAF_1_ECX, 0) \
    EACH("ssse3", __SSSE3__, LEAF_1_ECX, 9) \
    EACH("sse4.1", __SSE4_1__, LEAF_1_ECX, 19) \
    EACH("sse4.2", __SSE4_2__, LEAF_1_ECX, 20) \
    EACH("popcnt", __POPCNT__, LEAF_1_ECX, 23) \
    EACH("avx", __AVX__, LEAF_1_ECX, 28) \
    EACH("avx2", __AVX2__, LEAF_7_EBX, 5) \
    EACH("fma", __FMA__, LEAF_1_ECX, 12) \
    EACH("f16c", __F16C__, LEAF_1_ECX, 29) \
    EACH("movbe", __MOVBE__, LEAF_1_ECX, 22) \
    EACH("bmi", __BMI__, LEAF_7_EBX, 3) \
    EACH("bmi2", __BMI2__, LEAF_7_EBX, 8) \
    EACH("lzcnt", __LZCNT__, EXTENDED_ECX, 5) \
    EACH("avx512f", __AVX512F__, LEAF_7_EBX, 16) \
    EACH("avx512dq", __AVX512DQ__, LEAF_7_EBX, 17) \
    EACH("avx512cd", __AVX512CD__, LEAF_7_EBX, 28) \
    EACH("avx512bw", __AVX512BW__, LEAF_7_EBX, 30) \
    EACH("avx512vl", __AVX512VL__, LEAF_7_EBX, 31) \
    EACH("avx512ifma", __AVX512IFMA__, LEAF_7_EBX, 21) \
    EACH("avx512vbmi", __AVX512VBMI__, LEAF_7_ECX, 1) \
    EACH("avx512vbmi2", __AVX512VBMI2__, LEAF_7_ECX, 6) \
    EACH("avx512vnni", __AVX512VNNI__, LEAF_7_ECX, 11) \
    EACH("avx512bitalg", __AVX512BITALG__, LEAF_7_ECX, 12) \
    EACH("avx512vpopcntdq", __AVX512VPOPCNTDQ__, LEAF_7_ECX, 14) \
    EACH("avx512bf16", __AVX512BF16__, LEAF_7_1_EAX, 5) \
    EACH("avx512fp16", __AVX512FP16__, LEAF_7_EDX, 23) \
    EACH("gfni", __GFNI__, LEAF_7_ECX, 8) \
    EACH("avxvnni", __AVXVNNI__, LEAF_7_1_EAX, 4) \
    EACH("apx", __APX_F__, LEAF_7_1_EDX, 21) \
    EACH("sse4a", __SSE4A__, EXTENDED_ECX, 6) \
    EACH("xop", __XOP__, EXTENDED_ECX, 11) \
    EACH("fma4", __FMA4__, EXTENDED_ECX, 16) \
    EACH("tbm", __TBM__, EXTENDED_ECX, 21)

/* One build of a kernel file. */
typedef struct native_code {
    const native_function *functions; /* two for each of the stub's: at 32 bits, then at 64 */
    int function_count;
    int vector_bits;
    const char *extensions; /* a "1" for each that it was compiled for, and else a "_" */
} native_code;

/* On x86-64 a kernel file may be linked up to three times. The further builds are compiled with
 * NATIVE_SUFFIX as _avx2 and _avx512, and the stubs with NATIVE_WITH_AVX2 and NATIVE_WITH_AVX512. */
#ifdef NATIVE_WITH_AVX512
#define NATIVE_IF_AVX512(...) __VA_ARGS__,
#else
#define NATIVE_IF_AVX512(...)
#endif
#ifdef NATIVE_WITH_AVX2
#define NATIVE_IF_AVX2(...) __VA_ARGS__,
#else
#define NATIVE_IF_AVX2(...)
#endif

/* Defines a stub's list of them, which starts with the best. */
#define NATIVE_BUILDS(list, library, kernel) \
    extern const native_code library##_code_##kernel, library##_avx2_code_##kernel, library##_avx512_code_##kernel; \
    static const native_code *const list[] = {NATIVE_IF_AVX512(&library##_avx512_code_##kernel) \
            NATIVE_IF_AVX2(&library##_avx2_code_##kernel) &library##_code_##kernel, NULL}

#endif
