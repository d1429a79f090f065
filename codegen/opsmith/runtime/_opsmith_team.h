/* SPDX-License-Identifier: MIT */
/* A host's threads that all enter one call. The first to come leads it, and the others help.
 *
 * Nobody waits for a member to come, so a team may have more threads than there are cores. */
#ifndef NATIVE_TEAM_H
#define NATIVE_TEAM_H

#include "_opsmith_job.h"

#define TEAM_MOST_MEMBERS 1024
#define TEAM_MOST_SHARES 64

typedef struct {
    native_offer offer;
    native_share shares[TEAM_MOST_SHARES];
    int entered, left;
    int has_ended, status;
    char has_entered[TEAM_MOST_MEMBERS];
} native_team;

/* Says whether this member leads. One that is back for the next call waits until all have left. */
static int team_enter(native_team *team, int member)
{
    while (ATOMIC_LOAD(team->has_entered[member])) {
        thread_yield();
    }
    ATOMIC_STORE(team->has_entered[member], 1);
    return ATOMIC_ADD(team->entered, 1) == 0;
}

/* The leader's part. */
static void team_run(native_team *team, native_job *job, int member, int size)
{
    const size_t shares = size < TEAM_MOST_SHARES ? (size_t)size : TEAM_MOST_SHARES;
    team->offer.shares = team->shares;
    team->offer.share_count = shares < job->count ? shares : job->count;
    offer_open(&team->offer, job, size - 1);
    offer_finish(&team->offer, member);
}

static void team_help(native_team *team, int member)
{
    while (!ATOMIC_LOAD(team->has_ended)) {
        if (ATOMIC_LOAD(team->offer.seats) > 0) {
            offer_accept(&team->offer, member);
        } else {
            thread_yield();
        }
    }
}

static void team_end(native_team *team, int status)
{
    team->status = status;
    ATOMIC_STORE(team->has_ended, 1);
}

/* Returns the call's status. The last to leave makes all ready for the next. */
static int team_leave(native_team *team, int size)
{
    const int status = team->status;
    if (ATOMIC_ADD(team->left, 1) == size - 1) {
        ATOMIC_STORE(team->entered, 0);
        ATOMIC_STORE(team->left, 0);
        ATOMIC_STORE(team->has_ended, 0);
        for (int member = 0; member < size; ++member) {
            ATOMIC_STORE(team->has_entered[member], 0);
        }
    }
    return status;
}

#endif
