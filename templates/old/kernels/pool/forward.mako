## One window of a pool. `t` is the accumulator's type, or a vector of neighbouring channels.
<%namespace name="loops" file="/kernels/loops.mako"/>
<%namespace name="post_ops" file="/kernels/post_ops.mako"/>
<%namespace name="state" file="/kernels/combining/state.mako"/>
<%namespace name="norms" file="norms.mako"/>
<%namespace name="merges" file="/kernels/combining/merges.mako"/>

<%def name="start(t, carries)">
    ${t} ${k.fold.name} = ${c.start(k.fold, t.lanes)};
% if carries:
    ${t} carry = ${c.splat(t, 0)};
% endif
% if k.p.tracks:
    ${t.of(index)} best_at = ${c.splat(t.of(index), -1)};
% endif
</%def>

## Takes in `value`, which is at `place` in the plane. The first of equal maxima wins.
<%def name="take(t, place, running, carry=None, best_at='best_at')">
% if k.p.tracks:
    ${best_at} = ${merges.beats(k.fold, t, "value", running)} || ${best_at} < 0 ? ${c.splat(t.of(index), place)} : ${best_at};
% endif
    ${state.take(k.fold, t, running, state.term(k.fold, t, "value"), carry)}
</%def>

## Puts the result for `output` at `offset` in `array`.
<%def name="finish(array, offset, t, running, window_size, output, channel)">
    ${norms.mend(t, running, output)}
    ${post_ops.store(array, offset, norms.result(t, running, window_size), t, k.p.post_ops, output, k.channel_of(channel))}
</%def>

## Writes an index as the spec asks for it, from `place` in the plane.
<%def name="write_index(output, place, channel)">
% if k.has_flat_indices:
    indices[${output}] = ${place} < 0 ? -1 : ${k.flat_index(place, channel)};
% else:
    indices[${output}] = ${place};
% endif
</%def>

## The whole of a Gathering's output, which goes to `offset` in `array`.
<%def name="gather(t, each_tap, array, offset)">
    ${start(t, k.carries)}
    <%loops:nest loops="${each_tap}">
        const ${t} value = ${c.load(k.source, k.offset, t)};
        ${take(t, k.place, k.fold.name, "carry" if k.carries else None)}
    </%loops:nest>
    ${finish(array, offset, t, k.fold.name, k.window_size, k.output, k.channel)}
% if k.p.tracks and t.lanes == 1:
    ${write_index(k.output, c.var("best_at"), k.channel)}
% elif k.p.tracks:
    ${index} places[${t.lanes}];
    vstore${t.lanes}(best_at, 0, places);
    for (int m = 0; m < ${t.lanes}; ++m) {
        ${write_index(k.output + m, c.var("places")[m], k.channel + m)}
    }
% endif
</%def>
