<%namespace name="source" file="source.mako"/>\
<%
    (section,) = sections
    bindings, definitions = section.printer.bindings, section.printer.definitions
    others = [x for name, x in definitions.items() if name not in {*bindings.buffers, *bindings.shared}]
%>\
${source.banner()}\

struct Launch {
    groups: i32,
    in_place: i32,  // the output is the first input, which is then not bound
    zero: u32,  // which the compiler cannot know
    // A binding starts at a multiple of 256 bytes. These count the elements from there to an array.
% for start in bindings.starts:
    ${start}: i32,
% endfor
}

@group(0) @binding(0) var<uniform> launch: Launch;
% for name in sorted(bindings.buffers, key=bindings.buffers.get):
${definitions[name].text}
% endfor
% for name in bindings.shared:
% if loop.first:

% endif
${definitions[name].text}
% endfor
${source.each([*others, *section.bodies])}\
<%def name="entry(stem, about, group_size, sizes, has_local_id, body)">
% if sizes:
struct ${stem}_Sizes {
% for size in sizes:
    ${size}: i32,
% endfor
}

@group(0) @binding(1) var<uniform> ${stem}_sizes: ${stem}_Sizes;

% endif
% for line in about:
${line}
% endfor
@compute @workgroup_size(${group_size})
fn ${stem}_i32(
    @builtin(workgroup_id) workgroup: vec3u,
    @builtin(num_workgroups) workgroups: vec3u,
% if has_local_id:
    @builtin(local_invocation_index) local_id: u32,
% endif
) {
    let group_id = i32(workgroup.y * workgroups.x + workgroup.x);
    if group_id >= launch.groups {
        return;
    }
% if sizes:
    let sizes = ${stem}_sizes;
% endif

${body}
}
</%def>\
