// SPDX-License-Identifier: MIT
// How a kernel becomes a `native_function`: each parameter's type says where its argument comes from.
#pragma once

#include "_opsmith_code.h"

// AddressSanitizer watches the gaps between a room's arrays, as it would on the stack.
#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
#else
#define ASAN_POISON_MEMORY_REGION(start, bytes) ((void)(start), (void)(bytes))
#define ASAN_UNPOISON_MEMORY_REGION(start, bytes) ((void)(start), (void)(bytes))
#endif

#ifndef NATIVE_SUFFIX
#define NATIVE_SUFFIX
#endif
#define PASTED(a, b) a##b
#define JOINED(a, b) PASTED(a, b)
#define THIS_BUILD(library, kernel) JOINED(JOINED(library, NATIVE_SUFFIX), _code_##kernel)

namespace {

// An array that is too large for a small stack. It lies in the thread's room, and starts with junk.
template <class Array> using in_room = Array &__restrict;

struct argument_list {
    const int64_t *next;
    char *room;
};

template <class Size> struct parameter {
    static constexpr size_t room_bytes = 0;
    static Size take(argument_list &list) { return (Size)*list.next++; }
};

template <class T> struct parameter<T *> {
    static constexpr size_t room_bytes = 0;
    static T *take(argument_list &list) { return (T *)(uintptr_t)*list.next++; }
};

template <class Array> struct parameter<Array &> {
    static constexpr size_t room_bytes = (sizeof(Array) / 128 + 2) * 128;  // aligned, and with a gap
    static Array &take(argument_list &list)
    {
        void *const start = list.room;
        list.room += room_bytes;
        ASAN_UNPOISON_MEMORY_REGION(start, sizeof(Array));
        return *(Array *)start;
    }
};

template <class... Parameter> struct call_in_order {
    __attribute__((always_inline))
    call_in_order(void (*kernel)(size_t, Parameter...), size_t work_item, Parameter... arguments)
    {
        kernel(work_item, arguments...);
    }
};

template <auto kernel> struct launching;

template <class... Parameter, void (*kernel)(size_t, Parameter...)> struct launching<kernel> {
    static constexpr size_t room_bytes = (parameter<Parameter>::room_bytes + ... + 0);

    static void entry(const int64_t *arguments, const size_t work_item, void *room)
    {
        argument_list list = {arguments, (char *)room};
        ASAN_POISON_MEMORY_REGION(room, room_bytes);
        call_in_order<Parameter...>{kernel, work_item, parameter<Parameter>::take(list)...};
        ASAN_UNPOISON_MEMORY_REGION(room, room_bytes);
#if defined(__SSE2__) && !defined(__wasm__)
        __builtin_ia32_sfence();  // or another thread might not yet see what was streamed
#endif
    }
};

template <auto kernel>
constexpr native_function launchable = {launching<kernel>::entry, launching<kernel>::room_bytes};

// A macro that is defined is spelt "1", and one that is not starts with an underscore.
#define SPELT(macro) #macro
#define FIRST_LETTER(name, macro, word, bit) SPELT(macro)[0],
[[maybe_unused]] constexpr char extensions[] = {NATIVE_EXTENSIONS(FIRST_LETTER) '\0'};

}  // namespace
