<%namespace name="source" file="source.mako"/>\
<% has_widths = any(body.needs.is_generic for section in sections for body in section.bodies) %>\
${source.banner()}\
% if len(sections) > 1:
// Build with -D SCHEDULE_CPU for a CPU device, and without it for any other.
% endif
% if has_fallback:
// Build with -D SCHEDULE_FALLBACK for a GPU that cannot fit these groups or their local memory.
% endif
% if has_widths:
// INDEX_BITS is the width of offsets, 32 or 64. The stubs put this text into one program twice,
// once at each.

#undef BY_WIDTH
#if INDEX_BITS == 64
#define BY_WIDTH(narrow, wide) wide
#else
#undef INDEX_BITS
#define INDEX_BITS 32
#define BY_WIDTH(narrow, wide) narrow
#endif
#define AT_WIDTH(name) BY_WIDTH(name##_i32, name##_i64)
% for name in sorted({x[5:] for section in sections for x in section.printer.preamble if x.startswith("type ")}):
<% plain = name.removesuffix("_t") %>\
#define ${name} BY_WIDTH(${plain.replace("index", "int")}, ${plain.replace("index", "long")})
% endfor
% endif
% for feature in sorted(features):

% if feature == extension:
#pragma OPENCL EXTENSION ${feature} : enable
% else:
#ifdef ${feature}
#pragma OPENCL EXTENSION ${feature} : enable
#endif
% endif
% endfor
% for section in sections:
% if len(sections) > 1:

${"#ifdef SCHEDULE_CPU" if loop.first else "#else  // SCHEDULE_CPU"}
% endif
${macros(section)}\
% if has_widths and not all(item.needs.is_generic for item in [*section.definitions, *section.bodies]):

#ifndef READ_BEFORE
#define READ_BEFORE
${contents(section, False)}\

#endif  // READ_BEFORE
% else:
${contents(section, False)}\
% endif
${contents(section, True)}\
% endfor
% if len(sections) > 1:

#endif  // SCHEDULE_CPU
% endif
<%def name="macros(section)">\
% if section.group_sizes:

#ifdef SCHEDULE_FALLBACK
#define GROUP_SIZE ${section.group_sizes[1]}
#else
#define GROUP_SIZE ${section.group_sizes[0]}
#endif
% endif
% if "ALIGNED" in section.printer.preamble:

#if defined(__x86_64__) || defined(__aarch64__)  // a CPU's buffer may start anywhere
#define ALIGNED(bytes)
#else
#define ALIGNED(bytes) __attribute__((aligned(bytes)))
#endif
% endif
% if "warps" in section.printer.preamble:

// Build with -cl-std=CL3.0 -D SUBGROUPS where the device has cl_khr_subgroup_shuffle_relative and
// cl_khr_subgroup_ballot. A warp is then up to 32 neighbouring work-items of a sub-group.
#ifdef SUBGROUPS
#define WARP min((int)get_max_sub_group_size(), 32)
#define SHUFFLE_DOWN(value, gap) sub_group_shuffle_down(value, gap)
#define BALLOT(test) shuffle(sub_group_ballot(test), (uint2)(get_sub_group_local_id() / 32)).x
#else
#define WARP 1
#define SHUFFLE_DOWN(value, gap) (value)
#define BALLOT(test) ((test) ? 1u : 0u)
#endif
% endif
% if "hints" in section.printer.preamble:

// Clang's CPU targets can prefetch and bypass the cache; OpenCL's own prefetch() emits nothing.
// Other targets claim these built-ins too, and Clang before 13 may refuse a global address.
#if (defined(__x86_64__) || defined(__aarch64__)) && __clang_major__ >= 13
#define LIKELY(condition) __builtin_expect(condition, 1)
#define PREFETCH(address) __builtin_prefetch(address)
#define PREFETCH_FAR(address) __builtin_prefetch(address, 0, 2)
#define STREAM(value, address) __builtin_nontemporal_store(value, address)
#else
#define LIKELY(condition) (condition)
#define PREFETCH(address) ((void)(address))
#define PREFETCH_FAR(address) ((void)(address))
#define STREAM(value, address) (*(address) = (value))
#endif
% endif
</%def>\
<%def name="contents(section, is_generic)">\
<% bodies = [body for body in section.bodies if body.needs.is_generic == is_generic] %>\
${guarded(item for item in section.definitions if item.needs.is_generic == is_generic)}\
${guarded(body for body in bodies if len(body.schedules) > 1 or body.schedules == {"cpu"})}\
% for schedule, test in (("gpu", "#ifndef"), ("fallback", "#ifdef")):
% if any(body.schedules == {schedule} for body in bodies):

${test} SCHEDULE_FALLBACK
${guarded(body for body in bodies if body.schedules == {schedule})}\

#endif  // SCHEDULE_FALLBACK
% endif
% endfor
</%def>\
<%def name="guarded(items)">\
% for item in items:
<% optional, width = min((x for x in item.needs.features if x[0] != extension), default=(None, 0)) %>\

% if optional:
${f"#if INDEX_BITS != {width} || defined({optional})" if width else f"#ifdef {optional}"}
${item.text}
#endif
% else:
${item.text}
% endif
% endfor
</%def>\
