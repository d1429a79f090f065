<%namespace name="source" file="source.mako"/>\
<% (section,) = sections; preamble = section.printer.preamble %>\
${source.banner()}\
% for name, bits in (("INFINITY", "0x7f800000u"), ("NAN", "0x7fc00000u")):
% if name in preamble:

#ifndef ${name}  // NVRTC has no math.h
#define ${name} __uint_as_float(${bits})
#endif
% endif
% endfor
% if "shuffle_down" in preamble or "ballot" in preamble:

#ifdef __HIP__  // each 32 lanes of a wave stand for a warp
% if "shuffle_down" in preamble:
#define __shfl_down_sync(mask, value, gap) __shfl_down(value, gap, 32)
% endif
% if "ballot" in preamble:
#define __ballot_sync(mask, test) (unsigned)(__ballot(test) >> (__lane_id() & 32))
% endif
#endif
% endif
% if "unsigned_of" in preamble:

template <typename T> struct without_sign { typedef unsigned type; };
template <> struct without_sign<long long> { typedef unsigned long long type; };
template <typename T> using unsigned_of = typename without_sign<T>::type;
% endif
${source.each([*section.definitions, *section.bodies])}\
