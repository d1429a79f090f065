/* SPDX-License-Identifier: MIT */
/* What a compiled kernel file offers to the code that launches it. */
#ifndef NATIVE_CODE_H
#define NATIVE_CODE_H

#include <stddef.h>
#include <stdint.h>

/* Runs one work-item. The arguments are the buffers' addresses, and then the sizes. */
typedef void native_entry(const int64_t *arguments, size_t work_item);

/* The x86 extensions that a compiler may use unasked, each with its macro. */
#define NATIVE_EXTENSIONS(EACH) \
    EACH("sse4.1", __SSE4_1__) \
    EACH("sse4.2", __SSE4_2__) \
    EACH("avx", __AVX__) \
    EACH("avx2", __AVX2__) \
    EACH("fma", __FMA__) \
    EACH("bmi2", __BMI2__) \
    EACH("avx512f", __AVX512F__) \
    EACH("avx512bw", __AVX512BW__) \
    EACH("avx512dq", __AVX512DQ__) \
    EACH("avx512vl", __AVX512VL__) \
    EACH("avx512vbmi", __AVX512VBMI__) \
    EACH("avx512vbmi2", __AVX512VBMI2__)

typedef struct native_code {
    native_entry *const *entries; /* in the order of the stub's functions */
    const char *extensions;       /* a "1" for each that it was compiled for, and else a "_" */
} native_code;

#endif
