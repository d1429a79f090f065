// Trying one case in a process of its own, since ggml aborts on what it cannot run.
#pragma once

#include "timing.h"

struct Settings {
    int threads;
    double seconds;  // to time each case for, or below 0 only to compare
};

enum class Verdict { AGREES, NOT_RUN, FAILED };

struct Outcome {
    Verdict verdict;
    char cause[128];   // what the case is counted under
    char detail[256];  // the kernel, or what went wrong
    Times times;
};

// The caller must not have started any of ggml's threads, which a forked child would lack.
Outcome try_case(const Case &given, Settings settings);
