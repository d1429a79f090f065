## The functions that reach a value which is not one element of the array that WGSL declares.

<%def name="read(name, kind, body)">
fn ${name}(at: i32) -> ${kind} {
${body}
}
</%def>

<%def name="write(name, kind, body)">
fn ${name}(at: i32, value: ${kind}) {
${body}
}
</%def>

<%def name="write_part(name, kind, cell, shift, mask, bits, is_raced)">
// Atomically, since another thread may be writing ${"any part" if is_raced else "the rest"} of the word.
fn ${name}(at: i32, value: ${kind}) {
    let word = &${cell};
    let shift = ${shift};
% if is_raced:
    var old = atomicLoad(word);
    loop {
        let wanted = (old & ~(${mask} << shift)) | (${bits} << shift);
        let attempt = atomicCompareExchangeWeak(word, old, wanted);
        if attempt.exchanged {
            return;
        }
        old = attempt.old_value;
    }
% else:
    atomicAnd(word, ~(${mask} << shift));
    atomicOr(word, ${bits} << shift);
% endif
}
</%def>

<%def name="swap(name, cell, word)">
// Returns what the cell held. WGSL's own exchange may fail even where that is as expected.
fn ${name}(at: i32, expected: ${word}, wanted: ${word}) -> ${word} {
    let cell = &${cell};
    var attempt = atomicCompareExchangeWeak(cell, expected, wanted);
    while !attempt.exchanged && attempt.old_value == expected {
        attempt = atomicCompareExchangeWeak(cell, expected, wanted);
    }
    return attempt.old_value;
}
</%def>
