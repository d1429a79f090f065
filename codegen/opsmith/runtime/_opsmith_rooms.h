/* SPDX-License-Identifier: MIT */
/* Rooms, for the threads that run work-items. There come to be as many as ever ran at once. */
#ifndef NATIVE_ROOMS_H
#define NATIVE_ROOMS_H

#include <stdlib.h>

#include "_opsmith_code.h"
#include "_opsmith_threads.h"

typedef struct native_room {
    struct native_room *next; /* the list only grows, so it can be read with no lock */
    int is_taken;
    uintptr_t last_thread;
    size_t bytes;
    char *memory;
} native_room;

static inline void *room_start(const native_room *room)
{
    return room ? room->memory + (0 - (uintptr_t)room->memory) % NATIVE_ROOM_ALIGNMENT : NULL;
}

static inline void room_leave(native_room *room)
{
    if (room) {
        ATOMIC_STORE(room->is_taken, 0);
    }
}

/* This thread's last room comes first, since that is in its core's cache. */
static native_room *rooms_find(native_room **rooms, uintptr_t thread)
{
    for (int takes_any = 0; takes_any <= 1; ++takes_any) {
        for (native_room *room = ATOMIC_LOAD(*rooms); room; room = room->next) {
            if ((takes_any || ATOMIC_LOAD(room->last_thread) == thread) && !ATOMIC_SWAP(room->is_taken, 1)) {
                return room;
            }
        }
    }
    native_room *room = (native_room *)calloc(1, sizeof *room);
    if (room) {
        room->is_taken = 1;
        while (!ATOMIC_REPLACE(*rooms, room->next, room)) {
        }
    }
    return room;
}

/* NULL if there is no memory. */
static native_room *rooms_take(native_room **rooms, size_t bytes)
{
    native_room *room = rooms_find(rooms, thread_id());
    if (!room) {
        return NULL;
    }
    ATOMIC_STORE(room->last_thread, thread_id());
    if (room->bytes < bytes) {
        free(room->memory);
        room->memory = (char *)malloc(bytes + NATIVE_ROOM_ALIGNMENT);
        room->bytes = room->memory ? bytes : 0;
    }
    if (!room->memory) {
        room_leave(room);
        return NULL;
    }
    return room;
}

static inline void rooms_free(native_room *room)
{
    for (native_room *next; room; room = next) {
        next = room->next;
        free(room->memory);
        free(room);
    }
}

#endif
