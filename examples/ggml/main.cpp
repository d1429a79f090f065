// Runs a file of cases through ggml's kernels and through Opsmith's, and compares results or times.
#include <cmath>
#include <cstdio>
#include <thread>

#include "trial.h"

namespace {

const char *const USAGE =
    "usage: example CASES.tsv [--threads N] [--time SECONDS] [--only TEXT] [--verbose]\n"
    "  --time     also times each case that agrees, for so long\n"
    "  --only     takes the cases whose labels have this text\n"
    "  --verbose  prints a line for every case\n";

struct Options {
    std::string path, only;
    Settings settings = {std::max(1, int(std::thread::hardware_concurrency())), -1};
    bool is_verbose = false;
};

// Throws a logic_error.
Options parse(const std::vector<std::string> &words) {
    Options options;
    for (size_t n = 0; n < words.size(); ++n) {
        if (words[n] == "--threads") options.settings.threads = std::stoi(words.at(++n));
        else if (words[n] == "--time") options.settings.seconds = std::stod(words.at(++n));
        else if (words[n] == "--only") options.only = words.at(++n);
        else if (words[n] == "--verbose") options.is_verbose = true;
        else if (words[n][0] != '-' && options.path.empty()) options.path = words[n];
        else throw std::invalid_argument(words[n]);
    }
    const int threads = options.settings.threads;
    if (options.path.empty() || threads < 1 || threads > GGML_MAX_N_THREADS) {
        throw std::invalid_argument("out of range");
    }
    return options;
}

const char *name_of(Verdict verdict) {
    if (verdict == Verdict::AGREES) return "agree";
    return verdict == Verdict::NOT_RUN ? "not run" : "FAILED";
}

void print_summary(const std::vector<double> &ratios) {
    double logs = 0;
    for (const double ratio : ratios) logs += std::log(ratio);
    std::printf("geometric mean %.2f, least %.2f, of %zu rows\n", std::exp(logs / ratios.size()),
                *std::min_element(ratios.begin(), ratios.end()), ratios.size());
}

// Says whether no case failed.
bool run(const Options &options) {
    const std::vector<Case> cases = read_cases(options.path);
    const bool is_timed = options.settings.seconds >= 0;
    std::map<std::pair<Verdict, std::string>, int> counts;
    std::map<Verdict, int> totals;
    std::vector<double> ratios;
    std::printf("ggml %s, %d threads\n", ggml_version(), options.settings.threads);
    if (is_timed) std::printf("%63s %10s %6s  kernel\n", "ggml us", "Opsmith us", "ratio");
    for (const Case &given : cases) {
        if (given.label.find(options.only) == std::string::npos) continue;
        const Outcome found = try_case(given, options.settings);
        ++counts[{found.verdict, found.cause}];
        ++totals[found.verdict];
        if (is_timed && found.verdict == Verdict::AGREES) {
            ratios.push_back(found.times.ggml / found.times.opsmith);
            std::printf("%-52s %10.2f %10.2f %6.2f  %s\n", given.label.c_str(), found.times.ggml,
                        found.times.opsmith, ratios.back(), found.detail);
        } else if (is_timed || options.is_verbose || found.verdict == Verdict::FAILED) {
            std::printf("%s\t%s\t%s\t%s\n", name_of(found.verdict), given.label.c_str(),
                        found.cause, found.detail);
        }
    }
    for (const auto &[key, count] : counts) {
        std::printf("%6d  %s: %s\n", count, name_of(key.first), key.second.c_str());
    }
    std::printf("%d agree, %d not run, %d failed\n", totals[Verdict::AGREES],
                totals[Verdict::NOT_RUN], totals[Verdict::FAILED]);
    if (!ratios.empty()) print_summary(ratios);
    return totals[Verdict::FAILED] == 0;
}

}  // namespace

int main(int count, char **words) {
    try {
        return run(parse({words + 1, words + count})) ? 0 : 1;
    } catch (const BadCase &error) {
        std::fprintf(stderr, "%s\n", error.what());
    } catch (const std::logic_error &) {
        std::fputs(USAGE, stderr);
    }
    return 2;
}
