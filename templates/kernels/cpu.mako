## The loop of a `task_launch`, and helpers for the `cpu` schedules.
<%! from opsmith.plan.expr import minimum %>

## Runs its body for each of the work-item's tasks.
<%def name="each_task()">\
% if tasks == 1:
    ${capture(caller.body).strip()}
% else:
    const ${c.index} first_task = get_group_id(0) * ${share};
    const ${c.index} end_task = first_task + ${minimum(share, tasks - c.var("first_task"))};
    for (${c.index} task = first_task; task < end_task; ++task) {\
        ${caller.body()}\
    }
% endif
</%def>

## Prefetches `size` bytes of the row of `pointer` that comes a few after `at`.
<%def name="fetch_ahead(at, end, pointer, offset_of, size, lead=4)">\
% if not isinstance(end, int) or end > lead:
    if (${at + lead} < ${end}) {
        ${c.call("cpu:fetch", c.at(pointer, offset_of(at + lead)), size)};
    }
% endif
</%def>

## Prefetches `lookahead` bytes past an element. The hardware's own prefetch stops between bursts.
<%def name="look_ahead(pointer, offset, of)" buffered="True" filter="trim">
    ${c.prefetch(f"{c.at(pointer, offset)} + {lookahead // of.size}") if lookahead else c.nothing}
</%def>

## Writes `count` elements from `space` memory, past the cache if the output is large. With
## `soon`, it prefetches as many from there meanwhile.
<%def name="write(of, to, source, count, space='private', soon=None)">\
<%
    of = of.size_class if of.is_half else of
    fetching = {"fetches": "fetching"} if soon else {}
%>\
% if not isinstance(streaming, bool):
    if (${streaming}) {
% endif
% if streaming is not False:
        ${c.call("cpu:stream", to, source, count, *[soon] * bool(soon), space=space, of=of, **fetching)};
% endif
% if not isinstance(streaming, bool):
    } else {
% endif
% if streaming is not True:
        ${c.call("cpu:fetch", soon, minimum(count, 2048 // of.size) * of.size) + ";" if soon else c.nothing}
        ${c.call("cpu:copy", to, source, count, space=space, of=of)};
% endif
% if not isinstance(streaming, bool):
    }
% endif
</%def>

<%def name="builtins()">
// Clang's CPU targets can prefetch and bypass the cache; OpenCL's own prefetch() emits nothing.
// Other targets claim these built-ins too, and Clang before 13 may refuse a global address.
#if (defined(__x86_64__) || defined(__aarch64__)) && __clang_major__ >= 13
#define LIKELY(condition) __builtin_expect(condition, 1)
#define PREFETCH(address) __builtin_prefetch(address)
#define STREAM(value, address) __builtin_nontemporal_store(value, address)
#else
#define LIKELY(condition) (condition)
#define PREFETCH(address) ((void)(address))
#define STREAM(value, address) (*(address) = (value))
#endif
</%def>

<%def name="fetch()">
${d.function} void ${name}(__global const void *start, const size_t bytes)
{
    for (size_t done = 0; done < bytes; done += 64) {
        ${c.prefetch("(__global const char *)start + done")}
    }
}
</%def>

<%def name="copy()">
${d.function} void ${name}(__global ${of} *restrict to, __${space} const ${of} *restrict from, const size_t count)
{
    for (size_t n = 0; n < count; ++n) {
        to[n] = from[n];
    }
}
</%def>

<%def name="stream()">
<%
    c.helper("cpu:builtins")
    lanes, line = min(16, 32 // of.size), 64 // of.size
    fetches = context.get("fetches")
%>
// Copies without first reading the destination's cache lines, wherever it fills them whole.
${d.function} void ${name}(__global ${of} *restrict to, __${space} const ${of} *restrict from, const size_t count${f", __global const {c(of)} *soon" if fetches else ""})
{
    size_t n = 0;
    for (; n < count && (size_t)(to + n) % 64 != 0; ++n) {
        to[n] = from[n];
    }
    for (; n + ${line} <= count; n += ${line}) {
        ${c.prefetch("soon + n") if fetches else c.nothing}
    % for part in range(line // lanes):
        STREAM(vload${lanes}(${part}, from + n), (__global ${of}${lanes} *)(to + n)${f" + {part}" if part else ""});
    % endfor
    }
    for (; n < count; ++n) {
        to[n] = from[n];
    }
}
</%def>

<%def name="load_strided()">
${d.function} ${v.type(of)} ${name}(__${space} const ${of} *from, const size_t stride)
{
    return ${v.of(of, lambda n: f"from[{c(c.var('stride') * n)}]")};
}
</%def>

<%def name="store()">
// One unaligned store: for elements this narrow, PoCL's vstore writes a lane at a time.
${d.function} void ${name}(__${space} ${of} *to, const ${v.type(of)} values)
{
    typedef struct __attribute__((packed)) {
        ${v.type(of)} values;
    } unaligned;
    ((__${space} unaligned *)to)->values = values;
}
</%def>

<%def name="load_even()">
${d.function} ${v.type(of)} ${name}(const ${of} *from)
{
    return (${v.type(of)})(vload${v.count}(0, from).even, vload${v.count}(1, from).even);
}
</%def>

<%def name="fold()">
<% half = c.lanes(v.count // 2) %>
${d.function} ${of} ${name}(const ${v.type(of)} lanes)
{
    return ${half.fold(how, of, half.combine(how, of, "lanes.lo", "lanes.hi"))};
}
</%def>

<%def name="pow_by_halves()">
// On AVX-512, PoCL 3.1's pow of eight doubles spoils other lanes when one is zero or not finite.
${d.function} ${v.type(of)} ${name}(const ${v.type(of)} x, const ${v.type(of)} power)
{
    return (${v.type(of)})(pow(x.lo, power.lo), pow(x.hi, power.hi));
}
</%def>

<%def name="from_float16()">
${d.function} float${v.count} ${name}(const ushort${v.count} bits)
{
    return vload_half${v.count}(0, (const half *)&bits);
}
</%def>

<%def name="to_float16()">
${d.function} ushort${v.count} ${name}(const float${v.count} values)
{
    ushort${v.count} bits;
    vstore_half${v.count}(values, 0, (half *)&bits);
    return bits;
}
</%def>

<%def name="from_bfloat16()">
${d.function} float${v.count} ${name}(const ushort${v.count} bits)
{
    return as_float${v.count}(convert_uint${v.count}(bits) << 16);
}
</%def>

<%def name="to_bfloat16()">
// Rounds to nearest, ties to even.
${d.function} ushort${v.count} ${name}(const float${v.count} values)
{
    const uint${v.count} bits = as_uint${v.count}(values);
    const uint${v.count} rounded = (bits + 0x7fffu + (bits >> 16 & 1u)) >> 16;
    return convert_ushort${v.count}(values != values ? (uint${v.count})(0x7fc0u) : rounded);
}
</%def>

<%def name="unzip()">
<% type = v.type(of) %>
// Member `n` of each of ${v.count} packed groups of ${ways}. With `n` constant, this is only shuffles.
${d.function} ${type} ${name}(__global const ${of} *from, const int n)
{
% for way in range(ways):
    const ${type} part${way} = vload${v.count}(${way}, from);
% endfor
% for n in range(ways):
<% picked = v.of(of, lambda lane: f"part{(lane * ways + n) // v.count}.s{(lane * ways + n) % v.count}") %>\
    % if loop.last:
    return ${picked};
    % else:
    if (n == ${n}) {
        return ${picked};
    }
    % endif
% endfor
}
</%def>

## As `each_task`, for tasks whose outputs follow each other in `pointer`. They are collected in
## `staged`, so that short rows still leave as whole cache lines and vectors may overrun them.
<%def name="staged_tasks(of, pointer)">\
<% inside = caller.body %>\
    ${of} staged[${stage + 64 // of.size}];
    ${c.index} filled = 0, staged_from = 0;
    <%self:each_task>${inside()}</%self:each_task>\
    ${write(of, f"&{pointer}[staged_from]", "staged", "filled")}\
</%def>

## Makes room for the `size` outputs from `start`, and `slack` more; the body puts them at `filled`.
<%def name="stage_run(of, pointer, start, size, slack)">\
    if (${c.var("filled") + size + slack} > ${stage}) {
        // A last, partial cache line is kept back until it is whole.
        const ${c.index} kept = min(filled, (${c.index})((size_t)&${pointer}[staged_from + filled] % 64${f" / {of.size}" if of.size > 1 else ""}));
        ${write(of, f"&{pointer}[staged_from]", "staged", "filled - kept")}\
        for (int n = 0; n < kept; ++n) {
            staged[n] = staged[filled - kept + n];
        }
        filled = kept;
    }
    ${c.declare(start)}
    staged_from = ${start - c.var("filled")};\
    ${caller.body()}\
    filled += ${size};
</%def>
