## One pass of a stable radix sort, on the byte of each key at `shift`.

<%def name="each_digit()">
    for (int digit = thread; digit < 256; digit += ${k.group}) {
        ${caller.body()}
    }
</%def>

<%def name="tally()">
    // Counts each digit in each tile.
    ${d.shared} int tallies[256];
    const int thread = ${d.local_id};
    const ${index} tile = ${d.group_id};
    <%self:each_digit>
        tallies[digit] = 0;
    </%self:each_digit>
    ${d.barrier};
    for (int step = 0; step < ${k.steps}; ++step) {
        const ${index} i = (tile * ${k.steps} + step) * ${k.group} + thread;
        if (i < ${k.entries}) {
            const int digit = keys[${k.source} + i] >> ${k.shift} & 255;
            ${c.atomic("add", k.tallies, c.var("digit"), 1)}
        }
    }
    ${d.barrier};
    <%self:each_digit>
        counts[digit * ${k.tiles} + tile] = tallies[digit];
    </%self:each_digit>
</%def>

<%def name="scan()">
    // Turns one digit's counts into the number in all earlier tiles.
    ${d.shared} ${index} running[${k.group}];
    const int thread = ${d.local_id};
    const ${index} digit = ${d.group_id};
    counts += digit * ${k.tiles};
    ${index} earlier = 0;
    for (${index} first = 0; first < ${k.tiles}; first += ${k.group}) {
        const ${index} tile = first + thread;
        const ${index} own = tile < ${k.tiles} ? counts[tile] : 0;
        running[thread] = own;
        ${d.barrier};
        for (int gap = 1; gap < ${k.group}; gap *= 2) {
            const ${index} before = thread >= gap ? running[thread - gap] : 0;
            ${d.barrier};
            running[thread] += before;
            ${d.barrier};
        }
        if (tile < ${k.tiles}) {
            counts[tile] = earlier + running[thread] - own;
        }
        earlier += running[${k.group - 1}];
        ${d.barrier};
    }
    if (thread == 0) {
        sums[digit] = earlier;
    }
</%def>

<%def name="place()">
    // Moves a tile's entries to the other half, keeping equal digits in order.
    ${d.shared} ${index} slots[256];  // where each digit's next entry goes
    ${d.shared} ${uint32} holders[256][${k.words}];  // a bit for each thread that holds the digit
    const int thread = ${d.local_id};
    const ${index} tile = ${d.group_id};
    <%self:each_digit>
        ${index} slot = ${k.entries - k.source} + counts[digit * ${k.tiles} + tile];
        for (int smaller = 0; smaller < digit; ++smaller) {
            slot += sums[smaller];
        }
        slots[digit] = slot;
        for (int word = 0; word < ${k.words}; ++word) {
            holders[digit][word] = 0;
        }
    </%self:each_digit>
    ${d.barrier};

    for (int step = 0; step < ${k.steps}; ++step) {
        const ${index} i = (tile * ${k.steps} + step) * ${k.group} + thread;
        const ${index} key = i < ${k.entries} ? keys[${k.source} + i] : 0;
        const int own = key >> ${k.shift} & 255;
        const ${uint32} bit = 1u << thread % 32;
        if (i < ${k.entries}) {
            ${c.atomic("or", k.holders, (c.var("own"), thread // 32), "bit")}
        }
        ${d.barrier};
        if (i < ${k.entries}) {
            ${index} slot = slots[own] + ${d.popcount}(holders[own][thread / 32] & (bit - 1));
            for (int word = 0; word < thread / 32; ++word) {
                slot += ${d.popcount}(holders[own][word]);
            }
            keys[slot] = key;
            order[slot] = order[${k.source} + i];
        }
        ${d.barrier};
        <%self:each_digit>
            for (int word = 0; word < ${k.words}; ++word) {
                slots[digit] += ${d.popcount}(holders[digit][word]);
                holders[digit][word] = 0;
            }
        </%self:each_digit>
        ${d.barrier};
    }
</%def>
