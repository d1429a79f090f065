## One pass of a stable radix sort, on the byte of each key at `shift`.
<%! from opsmith.dtypes import INT32, UINT32 %>

<%def name="each_digit()">\
    for (int digit = lane; digit < 256; digit += ${group}) {\
        ${caller.body()}\
    }
</%def>

<%def name="tally()">
    ${d.shared} int tallies[256];
    const int lane = ${d.local_id};
    const ${c.index} tile = ${d.group_id};
    <%self:each_digit>
        tallies[digit] = 0;
    </%self:each_digit>\
    ${d.barrier};
    for (int step = 0; step < ${steps}; ++step) {
        const ${c.index} i = (tile * ${steps} + step) * ${group} + lane;
        if (i < ${entries}) {
            ${c.atomic("add", INT32, f"&tallies[keys[{c(source)} + i] >> {c(shift)} & 255]", "1", "local")};
        }
    }
    ${d.barrier};
    <%self:each_digit>
        counts[${c.var("digit") * tiles + c.var("tile")}] = tallies[digit];
    </%self:each_digit>
</%def>

<%def name="scan()">
    ${d.shared} ${c.index} running[${group}];
    const int lane = ${d.local_id};
    const ${c.index} digit = ${d.group_id};
    counts += ${c.var("digit") * tiles};
    ${c.index} earlier = 0;
    for (${c.index} first = 0; first < ${tiles}; first += ${group}) {
        const ${c.index} tile = first + lane;
        const ${c.index} own = tile < ${tiles} ? counts[tile] : 0;
        running[lane] = own;
        ${d.barrier};
        for (int gap = 1; gap < ${group}; gap *= 2) {
            const ${c.index} before = lane >= gap ? running[lane - gap] : 0;
            ${d.barrier};
            running[lane] += before;
            ${d.barrier};
        }
        if (tile < ${tiles}) {
            counts[tile] = earlier + running[lane] - own;
        }
        earlier += running[${group - 1}];
        ${d.barrier};
    }
    if (lane == 0) {
        sums[digit] = earlier;
    }
</%def>

<%def name="place()">
<% words = group // 32 %>
    ${d.shared} ${c.index} slots[256];  // where each digit's next entry goes
    ${d.shared} ${UINT32} holders[256][${words}];  // a bit for each lane that holds the digit
    const int lane = ${d.local_id};
    const ${c.index} tile = ${d.group_id};
    <%self:each_digit>
        ${c.index} slot = ${entries - source} + counts[${c.var("digit") * tiles + c.var("tile")}];
        for (int smaller = 0; smaller < digit; ++smaller) {
            slot += sums[smaller];
        }
        slots[digit] = slot;
        for (int word = 0; word < ${words}; ++word) {
            holders[digit][word] = 0;
        }
    </%self:each_digit>\
    ${d.barrier};

    for (int step = 0; step < ${steps}; ++step) {
        const ${c.index} i = (tile * ${steps} + step) * ${group} + lane;
        const ${c.index} key = i < ${entries} ? keys[${source} + i] : 0;
        const int own = key >> ${shift} & 255;
        const ${UINT32} bit = 1u << lane % 32;
        if (i < ${entries}) {
            ${c.atomic("or", UINT32, "&holders[own][lane / 32]", "bit", "local")};
        }
        ${d.barrier};
        if (i < ${entries}) {
            ${c.index} slot = slots[own] + ${d.popcount}(holders[own][lane / 32] & (bit - 1));
            for (int word = 0; word < lane / 32; ++word) {
                slot += ${d.popcount}(holders[own][word]);
            }
            keys[slot] = key;
            order[slot] = order[${source} + i];
        }
        ${d.barrier};
        <%self:each_digit>
            for (int word = 0; word < ${words}; ++word) {
                slots[digit] += ${d.popcount}(holders[digit][word]);
                holders[digit][word] = 0;
            }
        </%self:each_digit>\
        ${d.barrier};
    }
</%def>
