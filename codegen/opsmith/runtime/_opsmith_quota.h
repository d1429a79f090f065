/* SPDX-License-Identifier: MIT */
/* The CPU quota of this process's cgroup and of those above it, in either version of cgroups. */
#ifndef NATIVE_QUOTA_H
#define NATIVE_QUOTA_H

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define QUOTA_PATH_BYTES 4096

static int quota_lists_cpu(char *controllers)
{
    for (const char *name; (name = strsep(&controllers, ",\n"));) {
        if (strcmp(name, "cpu") == 0) {
            return 1;
        }
    }
    return 0;
}

static FILE *quota_open(const char *folder, const char *name)
{
    char path[QUOTA_PATH_BYTES];
    const int length = snprintf(path, sizeof path, "%s/%s", folder, name);
    return length < (int)sizeof path ? fopen(path, "re") : NULL;
}

/* Leaves a number as it was where the file has none, as for "max". */
static void quota_read(const char *folder, const char *name, long long *first, long long *second)
{
    FILE *file = quota_open(folder, name);
    if (file) {
        if (fscanf(file, "%lld", first) == 1 && second && fscanf(file, "%lld", second) != 1) {
            *first = 0;
        }
        fclose(file);
    }
}

static int quota_of_group(const char *folder)
{
    long long quota = 0, period = 0;
    quota_read(folder, "cpu.max", &quota, &period);
    quota_read(folder, "cpu.cfs_quota_us", &quota, NULL);
    quota_read(folder, "cpu.cfs_period_us", &period, NULL);
    const long long cores = quota > 0 && period > 0 ? (quota - 1) / period + 1 : INT_MAX;
    return cores < INT_MAX ? (int)cores : INT_MAX;
}

/* A list of mounts spells a space as \040. */
static char *quota_unescaped(char *text)
{
    char *to = text;
    for (const char *from = text; *from; ++to) {
        unsigned code = 0;
        const int is_escape = *from == '\\' && strspn(from + 1, "01234567") >= 3
                && sscanf(from + 1, "%3o", &code) == 1;
        *to = is_escape ? (char)code : *from;
        from += is_escape ? 4 : 1;
    }
    *to = 0;
    return text;
}

/* The least from `group` up to `root`, which is the group that is mounted at `mount`. */
static int quota_in_mount(const char *mount, const char *root, const char *group)
{
    const size_t shared = strcmp(root, "/") == 0 ? 0 : strlen(root);
    char folder[QUOTA_PATH_BYTES];
    int least = INT_MAX;
    if (strncmp(group, root, shared) != 0 || (group[shared] && group[shared] != '/')
            || snprintf(folder, sizeof folder, "%s%s", mount, group + shared) >= (int)sizeof folder) {
        return least;
    }
    for (char *end = folder + strlen(folder); end; end = strrchr(folder + strlen(mount), '/')) {
        *end = 0;
        const int cores = quota_of_group(folder);
        least = cores < least ? cores : least;
    }
    return least;
}

static int quota_in_hierarchy(const char *process, const char *group, int is_version_2)
{
    FILE *mounts = quota_open(process, "mountinfo");
    char *line = NULL;
    size_t capacity = 0;
    int least = INT_MAX;
    while (mounts && getline(&line, &capacity, mounts) > 0) {
        /* 37 36 0:33 ROOT MOUNT rw,relatime - cgroup cgroup rw,cpu */
        char *kind = strstr(line, is_version_2 ? " - cgroup2 " : " - cgroup "), *rest = line, *fields[5];
        if (!kind || !(is_version_2 || quota_lists_cpu(strrchr(kind, ' ') + 1))) {
            continue;
        }
        for (int n = 0; n < 5; ++n) {
            fields[n] = strsep(&rest, " ");
        }
        const int cores = fields[4]
                ? quota_in_mount(quota_unescaped(fields[4]), quota_unescaped(fields[3]), group) : INT_MAX;
        least = cores < least ? cores : least;
    }
    free(line);
    if (mounts) {
        fclose(mounts);
    }
    return least;
}

/* In cores, rounded up, or INT_MAX if there is none. `process` is a folder such as /proc/self. */
static int quota_cores(const char *process)
{
    FILE *groups = quota_open(process, "cgroup");
    char *line = NULL;
    size_t capacity = 0;
    int least = INT_MAX;
    while (groups && getline(&line, &capacity, groups) > 0) {
        /* 1:cpu,cpuacct:GROUP, or in version 2, 0::GROUP */
        char *rest = line;
        strsep(&rest, ":");
        char *controllers = strsep(&rest, ":");
        const char *group = strsep(&rest, "\n");
        const int is_version_2 = group && !*controllers;
        if (is_version_2 || (group && quota_lists_cpu(controllers))) {
            const int cores = quota_in_hierarchy(process, group, is_version_2);
            least = cores < least ? cores : least;
        }
    }
    free(line);
    if (groups) {
        fclose(groups);
    }
    return least;
}

#endif
