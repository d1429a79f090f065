<%namespace name="common" file="common.mako"/>

<%def name="thin()">
<% number = k.filter(j, m) %>
    // Holds whole windows in registers, and passes every filter over them from ${d.shared_memory}.
    ${d.shared} ${k.pack} staged_weights[${k.capacity}];  // for each block of filters and each tap
    const ${index} task = ${d.group_id};
    const ${index} thread = ${d.local_id};
    ${k.wide} values[${k.work}][${k.p.filter_size}];
    #pragma unroll
    for (int n = 0; n < ${k.work}; ++n) {
        #pragma unroll
        for (int m = 0; m < ${k.p.filter_size}; ++m) {
            values[n][m] = ${common.input(k.read(n, m))};
        }
    }
    for (${index} i = thread; i < ${k.packs * k.pack.size}; i += ${k.group}) {
        staged_weights[i / ${k.pack.size}].at[i % ${k.pack.size}] = ${c.load(k.weights, k.weight_at, k.wide)};
    }
    ${d.barrier};

    #pragma unroll 1
    for (${index} j = 0; j < ${k.blocks}; ++j) {
        ${k.wide} sums[${k.work}][${k.pack.size}] = {{0}};
        #pragma unroll
        for (int tap = 0; tap < ${k.p.filter_size}; ++tap) {
            const ${k.pack} pack = staged_weights[j * ${k.p.filter_size} + tap];
            #pragma unroll
            for (int n = 0; n < ${k.work}; ++n) {
                #pragma unroll
                for (int m = 0; m < ${k.pack.size}; ++m) {
                    sums[n][m] += values[n][tap] * pack.at[m];
                }
            }
        }
        #pragma unroll
        for (int n = 0; n < ${k.work}; ++n) {
            #pragma unroll
            for (int m = 0; m < ${k.pack.size}; ++m) {
                if (${k.has_output(n, number)}) {
                    ${common.finish("sums[n][m]", k.output(n, number), k.channel(number))}
                }
            }
        }
    }
</%def>
