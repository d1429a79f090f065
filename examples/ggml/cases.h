// A file of cases. Each line has an op, a tab, its parameters, and perhaps a tab and a label.
#pragma once

#include <array>
#include <map>
#include <stdexcept>
#include <string>
#include <vector>

#include "ggml.h"

using Extents = std::array<int64_t, GGML_MAX_DIMS>;  // the innermost is first, as in ggml

struct BadCase : std::runtime_error {
    using std::runtime_error::runtime_error;
};

struct UnknownType : std::exception {};

struct Case {
    std::string op, label;
    std::map<std::string, std::string> parameters;

    // These throw BadCase for a parameter that is missing or misspelt.
    const std::string &word(const std::string &key) const;
    int64_t number(const std::string &key) const;
    Extents extents(const std::string &key) const;  // filled up with ones

    bool flag(const std::string &key) const;       // false if it is missing
    ggml_type type(const std::string &key) const;  // throws UnknownType
};

// Throws BadCase.
std::vector<Case> read_cases(const std::string &path);
