#include "traffic.h"

#include <map>
#include <tuple>

namespace emulator {
namespace {

using Sectors = std::map<uint64_t, uint32_t>;  // a bit for each byte in use

Watched *watched;
size_t watched_count;
std::map<std::tuple<const void *, unsigned>, unsigned> visits;
std::map<std::tuple<Traffic *, const void *, unsigned, unsigned>, Sectors> requests;

void count(const Sectors &sectors, uint64_t &used, uint64_t &moved)
{
    for (const auto &[sector, bytes] : sectors) {
        used += __builtin_popcount(bytes);
        moved += 32;
    }
}

}  // namespace

void note_access(unsigned thread, const void *site, uint64_t address, size_t bytes, bool writes)
{
    for (Watched *buffer = watched; buffer < watched + watched_count; ++buffer) {
        if (address >= buffer->start && address < buffer->end) {
            Traffic *traffic = writes ? &buffer->writes : &buffer->reads;
            traffic->addresses = traffic->addresses * 1000003 + (address - buffer->start);
            Sectors &sectors = requests[{traffic, site, thread / 32, visits[{site, thread}]++}];
            for (uint64_t byte = address; byte < address + bytes; ++byte) {
                sectors[byte / 32] |= 1u << byte % 32;
            }
        }
    }
}

void end_block()
{
    std::map<Traffic *, Sectors> together;
    for (const auto &[key, sectors] : requests) {
        Traffic *traffic = std::get<0>(key);
        count(sectors, traffic->warp_used, traffic->warp_moved);
        for (const auto &[sector, bytes] : sectors) {
            together[traffic][sector] |= bytes;
        }
    }
    for (const auto &[traffic, sectors] : together) {
        count(sectors, traffic->block_used, traffic->block_moved);
    }
    requests.clear();
    visits.clear();
}

}  // namespace emulator

extern "C" void emulator_watch(emulator::Watched *buffers, size_t count)
{
    emulator::watched = buffers;
    emulator::watched_count = count;
}
