#include "timing.h"

#include <chrono>

namespace {

using Clock = std::chrono::steady_clock;

// Waking the threads for a graph takes microseconds, so small nodes come in hundreds.
constexpr int64_t WORK_IN_A_GRAPH = 1 << 23, LEAST_NODES = 2, MOST_NODES = 256;
constexpr size_t LEAST_ROUNDS = 5;

double seconds_since(Clock::time_point start) {
    return std::chrono::duration<double>(Clock::now() - start).count();
}

double time_once(Graph &graph) {
    graph.tensors.draw_indices_again();  // or the same rows would stay in the CPU's caches
    const auto start = Clock::now();
    graph.compute();
    return seconds_since(start);
}

double median(std::vector<double> times) {
    std::sort(times.begin(), times.end());
    return times[times.size() / 2];
}

}  // namespace

Times time_both(Graph &theirs, Graph &ours, double seconds) {
    const int64_t wanted = WORK_IN_A_GRAPH / (ours.request.work + 1);
    const int nodes = std::clamp(wanted, LEAST_NODES, MOST_NODES);
    for (Graph *graph : {&theirs, &ours}) {
        graph->grow_to(nodes);
        graph->compute();
    }
    std::vector<double> their_times, our_times;
    const auto start = Clock::now();
    while (our_times.size() < LEAST_ROUNDS || seconds_since(start) < seconds) {
        their_times.push_back(time_once(theirs));
        our_times.push_back(time_once(ours));
    }
    return {median(their_times) * 1e6 / nodes, median(our_times) * 1e6 / nodes};
}
