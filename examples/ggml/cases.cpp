#include "cases.h"

#include <fstream>
#include <sstream>

namespace {

// At each separator that is outside square brackets.
std::vector<std::string> split(const std::string &text, char separator) {
    std::vector<std::string> parts(1);
    int depth = 0;
    for (const char letter : text) {
        depth += (letter == '[') - (letter == ']');
        if (letter == separator && depth == 0) {
            parts.emplace_back();
        } else if (letter != '\r') {
            parts.back() += letter;
        }
    }
    return parts;
}

int64_t parse_number(const std::string &key, const std::string &text) {
    std::istringstream stream(text);
    int64_t value;
    if (!(stream >> value) || !stream.eof() || value < 0) {
        throw BadCase(key + " has '" + text + "' in place of a count");
    }
    return value;
}

}  // namespace

const std::string &Case::word(const std::string &key) const {
    if (!parameters.count(key)) throw BadCase("it lacks " + key);
    return parameters.at(key);
}

int64_t Case::number(const std::string &key) const { return parse_number(key, word(key)); }

bool Case::flag(const std::string &key) const { return parameters.count(key) && number(key); }

Extents Case::extents(const std::string &key) const {
    const std::string &text = word(key);
    const bool is_list = text.size() > 2 && text.front() == '[' && text.back() == ']';
    const auto parts = split(is_list ? text.substr(1, text.size() - 2) : "", ',');
    if (!is_list || parts.size() > GGML_MAX_DIMS) {
        throw BadCase(key + " must be a list of up to 4 counts, such as [8,2]");
    }
    Extents extents = {1, 1, 1, 1};
    for (size_t n = 0; n < parts.size(); ++n) extents[n] = parse_number(key, parts[n]);
    return extents;
}

ggml_type Case::type(const std::string &key) const {
    for (int n = 0; n < GGML_TYPE_COUNT; ++n) {
        const char *name = ggml_type_name(ggml_type(n));
        if (name && word(key) == name) return ggml_type(n);
    }
    throw UnknownType();
}

std::vector<Case> read_cases(const std::string &path) {
    std::ifstream file(path);
    if (!file) throw BadCase("cannot read " + path);
    std::vector<Case> cases;
    std::string line;
    for (int number = 1; std::getline(file, line); ++number) {
        const auto columns = split(line, '\t');
        if (columns[0].empty() || line[0] == '#') continue;
        const std::string place = path + ":" + std::to_string(number);
        if (columns.size() < 2) throw BadCase(place + ": a tab must follow the op");
        Case found{columns[0], columns.size() > 2 ? columns[2] : columns[0] + " " + columns[1], {}};
        for (const std::string &pair : split(columns[1], ',')) {
            const size_t sign = pair.find('=');
            if (sign == pair.npos) throw BadCase(place + ": '" + pair + "' is not KEY=VALUE");
            found.parameters[pair.substr(0, sign)] = pair.substr(sign + 1);
        }
        cases.push_back(found);
    }
    return cases;
}
