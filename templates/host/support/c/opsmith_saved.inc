/* SPDX-License-Identifier: MIT */
/* The wrapping of a saved program, which tells a stale or damaged one before a driver reads it.
 * It guards against accidents: a program from a source that you do not trust is never safe. */

typedef struct {
    uint64_t checksum; /* of all that follows it */
    uint64_t identity; /* of the source, the device and the compiler */
    uint64_t falls_back;
} saved_header;

#define HASH_START UINT64_C(14695981039346656037)

/* FNV-1a. */
static uint64_t hash_bytes(uint64_t hash, const void *bytes, size_t count)
{
    for (const unsigned char *byte = bytes; count--; ++byte) {
        hash = (hash ^ *byte) * UINT64_C(1099511628211);
    }
    return hash;
}

static uint64_t hash_source(const opsmith_stub *stub)
{
    uint64_t hash = HASH_START;
    for (const char *const *line = stub->lines; *line; ++line) {
        hash = hash_bytes(hash, *line, strlen(*line));
    }
    return hash;
}

static uint64_t checksum_of(const unsigned char *saved, size_t bytes)
{
    return hash_bytes(HASH_START, saved + sizeof(uint64_t), bytes - sizeof(uint64_t));
}

/* Fills in the header of `saved`, whose program is in place. */
static void seal(const kernel_t *kernel, uint64_t identity, unsigned char *saved, size_t bytes)
{
    saved_header header = {0, identity, (uint64_t)kernel->call.falls_back};
    memcpy(saved, &header, sizeof header);
    header.checksum = checksum_of(saved, bytes);
    memcpy(saved, &header, sizeof header);
}

static int unseal(kernel_t *kernel, uint64_t identity, const unsigned char *saved, size_t bytes)
{
    saved_header header = {0, 0, 0};
    if (bytes > sizeof header) {
        memcpy(&header, saved, sizeof header);
    }
    if (bytes <= sizeof header || header.checksum != checksum_of(saved, bytes)) {
        return opsmith_refuse(&kernel->call, OPSMITH_ERROR_STALE, "the saved program is damaged");
    }
    if (header.identity != identity) {
        return opsmith_refuse(&kernel->call, OPSMITH_ERROR_STALE,
                "the program was saved for another kernel, schedule, device or driver");
    }
    kernel->call.falls_back = header.falls_back != 0;
    return OPSMITH_OK;
}

static int start_save(kernel_t *kernel, void **saved, size_t *bytes)
{
    if (!kernel || !saved || !bytes) {
        return OPSMITH_ERROR_ARGUMENT;
    }
    begin(kernel);
    *saved = NULL;
    *bytes = 0;
    return OPSMITH_OK;
}
