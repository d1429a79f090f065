// SPDX-License-Identifier: MIT
// WebGPU's rules for what one dispatch may bind. A source's `Launch` is the other side of this.

import { ALIGNMENT, WORKSPACE, roundedUp } from "./_opsmith_plan.js";
import { ceilDiv } from "./_opsmith_sizes.js";

const POOL = 2; // the binding of all scratch arrays, where they share one
const MOST_GROUPS = 65535; // along one dim of a grid

// `regions` has a buffer and an offset for each slot. A range has no buffer where there is nothing to
// bind. If an input lies in a buffer that is written, it `sharesBuffers`, and all must be writable.
export function dispatchFor(call, { entryPoint, groups, places, sizes }, regions, mostBytes) {
    const inputCount = call.shapes.length;
    const used = places
        .map((place, n) => ({ ...place, number: entryPoint.bindings[n] }))
        .filter((x) => x.number);
    const readsOutput = call.inPlace && used.some(({ slot }) => slot === inputCount);
    const uniforms = new Int32Array(ALIGNMENT / 4 + sizes.length + 1);
    uniforms.set([groups, call.inPlace]);
    uniforms.set(sizes, ALIGNMENT / 4);

    const byBinding = new Map();
    for (const { slot, number, offset: within, size, bytes } of used.sort(
        (a, b) => a.offset - b.offset,
    )) {
        const binding = entryPoint.poolsScratch && slot === WORKSPACE ? POOL : number;
        const range = { binding, slot, isInput: slot >= 0 && slot < inputCount };
        if (bytes && !(readsOutput && slot === 0)) {
            const start = regions[slot].offset + within;
            range.buffer = regions[slot].buffer;
            range.offset = byBinding.get(binding)?.offset ?? start - (start % ALIGNMENT);
            range.end = roundedUp(start + bytes, 4);
            uniforms[number] = (start - range.offset) / size;
        }
        byBinding.set(binding, range);
    }
    const ranges = [...byBinding.values()],
        bound = ranges.filter(({ buffer }) => buffer);
    const sharesBuffers = bound.some(
        (a) => a.isInput && bound.some((b) => !b.isInput && a.buffer === b.buffer),
    );
    checkRanges(call, bound, sharesBuffers, mostBytes);
    const rows = ceilDiv(groups, MOST_GROUPS);
    return {
        symbol: entryPoint.symbol,
        ranges,
        sharesBuffers,
        grid: [ceilDiv(groups, rows), rows],
        uniforms,
    };
}

function checkRanges(call, ranges, sharesBuffers, mostBytes) {
    for (const [n, a] of ranges.entries()) {
        const name = call.nameOf(a.slot);
        call.require(
            a.end - a.offset <= mostBytes,
            "{} takes {} bytes, but the device's maxStorageBufferBindingSize allows {}: split the call",
            name,
            a.end - a.offset,
            mostBytes,
        );
        call.require(
            a.end <= a.buffer.size,
            "the buffer of {} must have {} bytes, not {}",
            name,
            a.end,
            a.buffer.size,
        );
        for (const b of sharesBuffers || !a.isInput ? ranges.slice(n + 1) : []) {
            call.require(
                a.buffer !== b.buffer || a.end <= b.offset || b.end <= a.offset,
                "WebGPU cannot bind both {} and {}, which share 256 bytes of one buffer: start each at its own multiple of 256",
                name,
                call.nameOf(b.slot),
            );
        }
    }
}
