#include "scheduler.h"

#include <algorithm>
#include <cstdint>
#include <numeric>
#include <random>
#include <vector>

#include "fiber.h"
#include "traffic.h"

namespace emulator {
namespace {

enum class State { unstarted, ready, at_barrier, at_shuffle, finished };

struct Lane {
    State state;
    Fiber *fiber;
    unsigned mask, source;
    unsigned long long offered, received;
};

std::vector<Lane> lanes;
std::vector<Fiber *> idle;
Fiber scheduler;
std::vector<unsigned> turns;  // the threads, in the order that they run
std::minstd_rand chance;
unsigned now, turn;
const Entry *kernel;
void **parameters;
std::string failure;

void enter(unsigned lane)
{
    const Index size = running.block_size;
    now = lane;
    running.thread = size.y * size.z == 1
        ? Index{lane, 0, 0}
        : Index{lane % size.x, lane / size.x % size.y, lane / size.x / size.y};
}

// Runs thread after thread on one stack, until one of them has to wait.
void work()
{
    for (;;) {
        Fiber *self = lanes[now].fiber;
        kernel->run(parameters);
        lanes[now].state = State::finished;
        if (turn + 1 < turns.size() && lanes[turns[turn + 1]].state == State::unstarted) {
            enter(turns[++turn]);
            lanes[now].fiber = self;
        } else {
            idle.push_back(self);
            self->switch_to(scheduler);
        }
    }
}

void wait(State state)
{
    lanes[now].state = state;
    lanes[now].fiber->switch_to(scheduler);
}

void barrier() { wait(State::at_barrier); }

__attribute__((noreturn)) void fail(const char *why)
{
    failure = why;
    for (;;) {
        wait(State::at_barrier);
    }
}

void touch(const void *site, const void *address, unsigned long bytes, bool writes)
{
    if (!kernel) {
        return;
    }
    note_access(now, site, reinterpret_cast<uint64_t>(address), bytes, writes);
    if (order == Order::shuffled && writes && !lanes[now].fiber->holds(address) && chance() % 4) {
        wait(State::ready);
    }
}

unsigned long long shuffle(unsigned mask, unsigned long long value, unsigned source)
{
    Lane &lane = lanes[now];
    lane.mask = mask;
    lane.source = source;
    lane.offered = value;
    wait(State::at_shuffle);
    return lane.received;
}

// Completes each shuffle that all the lanes in its mask have reached.
void release_shuffles()
{
    for (unsigned thread = 0; thread < lanes.size(); ++thread) {
        if (lanes[thread].state != State::at_shuffle) {
            continue;
        }
        const unsigned first = thread / 32 * 32, mask = lanes[thread].mask;
        const unsigned count = std::min<unsigned>(32, lanes.size() - first);
        Lane *warp = &lanes[first];
        if (!(mask >> thread % 32 & 1)) {
            failure = "a lane shuffles with a mask that leaves it out";
            return;
        }
        bool complete = true;
        for (unsigned n = 0; n < count; ++n) {
            complete &= !(mask >> n & 1) || (warp[n].state == State::at_shuffle && warp[n].mask == mask);
        }
        for (unsigned n = 0; complete && n < count; ++n) {
            if (!(mask >> n & 1)) {
                continue;
            }
            if (warp[n].source >= count || !(mask >> warp[n].source & 1)) {
                failure = "a shuffle reads a lane outside its mask";
                return;
            }
            warp[n].received = warp[warp[n].source].offered;
            warp[n].state = State::ready;
        }
    }
}

void run_block()
{
    for (Lane &lane : lanes) {
        lane.state = State::unstarted;
    }
    for (;;) {
        if (order == Order::shuffled) {
            std::shuffle(turns.begin(), turns.end(), chance);
        }
        for (turn = 0; turn < turns.size(); ++turn) {
            const unsigned thread = turns[turn];
            Lane &lane = lanes[thread];
            if (lane.state == State::unstarted) {
                if (idle.empty()) {
                    idle.push_back(new Fiber(work));
                }
                lane.fiber = idle.back();
                idle.pop_back();
            } else if (lane.state != State::ready) {
                continue;
            }
            enter(thread);
            scheduler.switch_to(*lane.fiber);
        }
        const auto is_ready = [](Lane &lane) { return lane.state == State::ready; };
        release_shuffles();
        if (failure.empty() && std::any_of(lanes.begin(), lanes.end(), is_ready)) {
            continue;
        }
        const auto all_are = [](State state) {
            return std::all_of(lanes.begin(), lanes.end(), [=](Lane &lane) { return lane.state == state; });
        };
        if (!failure.empty() || all_are(State::finished)) {
            return;
        }
        if (!all_are(State::at_barrier)) {
            failure = "some threads wait at a barrier or a shuffle that others never reach";
            return;
        }
        for (Lane &lane : lanes) {
            lane.state = State::ready;
        }
    }
}

}  // namespace

Thread running = {{}, {}, {}, {}, barrier, shuffle, touch, fail};
Order order;
unsigned sampled_blocks;

std::string run_grid(const Entry &entry, Index grid, Index block, void **given)
{
    kernel = &entry;
    parameters = given;
    running.grid_size = grid;
    running.block_size = block;
    lanes.resize(block.x * block.y * block.z);
    failure.clear();
    const uint64_t blocks = uint64_t{grid.x} * grid.y * grid.z;
    turns.resize(lanes.size());
    std::iota(turns.begin(), turns.end(), 0);
    if (order == Order::reverse) {
        std::reverse(turns.begin(), turns.end());
    }
    const uint64_t count = sampled_blocks ? std::min<uint64_t>(sampled_blocks, blocks) : blocks;
    for (uint64_t step = 0; step < count && failure.empty(); ++step) {
        const uint64_t spread = count < blocks ? step * (blocks - 1) / (count - 1) : step;
        const uint64_t n = order == Order::forward ? spread : blocks - 1 - spread;
        running.block = {unsigned(n % grid.x), unsigned(n / grid.x % grid.y), unsigned(n / grid.x / grid.y)};
        run_block();
        end_block();
    }
    kernel = nullptr;
    if (!failure.empty()) {
        for (Lane &lane : lanes) {
            if (lane.state != State::finished) {
                delete lane.fiber;
            }
        }
    }
    return failure;
}

}  // namespace emulator
