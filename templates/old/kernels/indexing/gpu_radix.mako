## A stable sort: `rank` for few entries, and else radix passes, on the byte of each key at `shift`.
<%namespace name="loops" file="/kernels/loops.mako"/>

<%def name="rank()">
<% size = k.group // k.team %>
    // Moves each entry to the other half, after all that belong before it. ${k.team} threads count those.
    ${d.shared} int ranks[${size}];
    const int thread = ${d.local_id}, own = thread / ${k.team};
    const ${index} i = (${index})${d.group_id} * ${size} + own;
    const ${index} key = i < ${k.entries} ? keys[i] : 0;
    if (thread < ${size}) {
        ranks[thread] = 0;
    }
    ${d.barrier};
    int before = 0;
    #pragma unroll 16
    for (${index} other = thread % ${k.team}; other < ${k.entries}; other += ${k.team}) {
        before += other < i ? keys[other] <= key : keys[other] < key;
    }
    ${c.atomic("add", k.ranks, c.var("own"), "before")}
    ${d.barrier};
    if (i < ${k.entries} && thread % ${k.team} == 0) {
        keys[${k.entries} + ranks[own]] = key;
        order[${k.entries} + ranks[own]] = order[i];
    }
</%def>

<%def name="each_digit()">
    for (int digit = thread; digit < 256; digit += ${k.group}) {
        ${caller.body()}
    }
</%def>

## Runs its body for the entry `i` of each of a thread's steps.
<%def name="each_step()">
    #pragma unroll
    for (int step = 0; step < ${k.steps}; ++step) {
        const ${index} i = (tile * ${k.steps} + step) * ${k.group} + thread;
        ${caller.body()}
    }
</%def>

<%def name="tally()">
    // Counts each digit in each tile.
    ${d.shared} int tallies[256];
    const int thread = ${d.local_id};
    const ${index} tile = ${d.group_id};
    ${index} own_keys[${k.steps}];
    <%self:each_step>
        own_keys[step] = i < ${k.entries} ? keys[${k.source + i}] : -1;
    </%self:each_step>
    <%self:each_digit>
        tallies[digit] = 0;
    </%self:each_digit>
    ${d.barrier};
    <%self:each_step>
        if (own_keys[step] >= 0) {
            const int digit = own_keys[step] >> ${k.shift} & 255;
            ${c.atomic("add", k.tallies, c.var("digit"), 1)}
        }
    </%self:each_step>
    ${d.barrier};
    <%self:each_digit>
        counts[tile * 256 + digit] = tallies[digit];
    </%self:each_digit>
</%def>

<%def name="scan()">
    // Turns ${k.digits} digits' counts into the number in all earlier tiles. A thread has a stretch of tiles.
    ${d.shared} ${index} stretches[${k.group}];
    const int thread = ${d.local_id};
    const int digit = ${d.group_id} * ${k.digits} + thread % ${k.digits};
    const ${index} begin = thread / ${k.digits} * ${k.stretch}, end = ${minimum(c.var("begin") + k.stretch, k.tiles)};
    ${index} total = 0;
    #pragma unroll 16
    for (${index} tile = begin; tile < end; ++tile) {
        total += counts[tile * 256 + digit];
    }
    stretches[thread] = total;
    ${d.barrier};

    ${index} earlier = 0;
    for (int other = thread % ${k.digits}; other < thread; other += ${k.digits}) {
        earlier += stretches[other];
    }
    #pragma unroll 16
    for (${index} tile = begin; tile < end; ++tile) {
        earlier_counts[tile * 256 + digit] = earlier;
        earlier += counts[tile * 256 + digit];
    }
    if (thread >= ${k.group - k.digits}) {
        sums[digit] = earlier;
    }
</%def>

<%def name="place()">
    // Moves a tile's entries to the other half, keeping equal digits in order.
    ${d.shared} ${index} totals[256], sixteens[16];  // of the entries with each digit, and each 16 digits
    ${d.shared} ${index} slots[256];  // where each digit's next entry goes
    ${d.shared} ${uint32} holders[${k.words}][256];  // a bit for each thread that holds the digit
    const int thread = ${d.local_id};
    const ${index} tile = ${d.group_id};
    ${index} own_keys[${k.steps}], own_order[${k.steps}];
    <%self:each_step>
        own_keys[step] = i < ${k.entries} ? keys[${k.source + i}] : -1;
        own_order[step] = i < ${k.entries} ? order[${k.source + i}] : 0;
    </%self:each_step>
    <%self:each_digit>
        ${index} total = 0, earlier = 0;
        <%loops:when test="${k.unscanned > 0}">
            #pragma unroll 16
            for (${index} other = 0; other < ${k.unscanned}; ++other) {
                const ${index} count = counts[other * 256 + digit];
                total += count;
                earlier += other < tile ? count : 0;
            }
        </%loops:when>
        <%loops:otherwise test="${k.unscanned > 0}">
            total = sums[digit];
            earlier = earlier_counts[tile * 256 + digit];
        </%loops:otherwise>
        totals[digit] = total;
        slots[digit] = ${k.entries - k.source} + earlier;
        for (int word = 0; word < ${k.words}; ++word) {
            holders[word][digit] = 0;
        }
    </%self:each_digit>
    ${d.barrier};

    // Each digit's entries follow those of all smaller digits.
    if (thread < 16) {
        ${index} total = 0;
        for (int n = 0; n < 16; ++n) {
            total += totals[thread * 16 + n];
        }
        sixteens[thread] = total;
    }
    ${d.barrier};
    <%self:each_digit>
        ${index} smaller = 0;
        for (int n = 0; n < 15; ++n) {
            smaller += (n < digit / 16 ? sixteens[n] : 0) + (n < digit % 16 ? totals[digit / 16 * 16 + n] : 0);
        }
        slots[digit] += smaller;
    </%self:each_digit>

    const ${uint32} bit = 1u << thread % 32;
    <%self:each_step>
        const bool exists = own_keys[step] >= 0;
        const int own = own_keys[step] >> ${k.shift} & 255;
        if (exists) {
            ${c.atomic("or", k.holders, (thread // 32, c.var("own")), "bit")}
        }
        ${d.barrier};
        if (exists) {
            ${index} slot = slots[own] + ${d.popcount}(holders[thread / 32][own] & (bit - 1));
            for (int word = 0; word < thread / 32; ++word) {
                slot += ${d.popcount}(holders[word][own]);
            }
            keys[slot] = own_keys[step];
            order[slot] = own_order[step];
        }
        ${d.barrier};
        <%self:each_digit>
            int placed = 0;
            for (int word = 0; word < ${k.words}; ++word) {
                placed += ${d.popcount}(holders[word][digit]);
                holders[word][digit] = 0;
            }
            slots[digit] += placed;
        </%self:each_digit>
        ${d.barrier};
    </%self:each_step>
</%def>
