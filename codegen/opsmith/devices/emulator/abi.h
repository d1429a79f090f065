// What an emulated module and the stand-in driver know of each other.
#pragma once

namespace emulator {

struct Index {
    unsigned x, y, z;
};

// The thread that is running, and the services that the scheduler gives it.
struct Thread {
    Index thread, block, block_size, grid_size;
    void (*barrier)();
    unsigned long long (*shuffle)(unsigned mask, unsigned long long value, unsigned source_lane);
    // Called before each memory access of a module that is compiled to be traced.
    void (*touch)(const void *site, const void *address, unsigned long bytes, bool writes);
    // Ends the launch, as a fault on a GPU would.
    __attribute__((noreturn)) void (*fail)(const char *why);
};

struct Parameter {
    unsigned char size;
    bool is_pointer;
};

struct Entry {
    const char *name;  // null at the end of a module's table
    unsigned max_threads;
    unsigned parameter_count;
    const Parameter *parameters;
    void (*run)(void **parameters);
};

using Attach = const Entry *(*)(Thread *);

}  // namespace emulator
