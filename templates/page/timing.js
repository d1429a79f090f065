// Part of a page that Opsmith wrote.
// Timing a kernel beside a copy. The two take turns, in bursts that are long enough for a page's clock.
"use strict";

const BURST_MS = 20,
    LONGEST_BURST = 256,
    ROUNDS = 5;
const PATIENCE_MS = 1500; // after which a slow device takes no more rounds

// Uniform indices, or the offsets of equal segments.
function fillWithIndices(bytes, size, { lengths, areOffsets }) {
    const view = new DataView(bytes.buffer),
        count = Math.floor(bytes.length / size);
    const set = view[`setUint${8 * Math.min(size, 4)}`].bind(view);
    for (let n = 0; n < count; ++n) {
        const share = areOffsets ? n / Math.max(count - 1, 1) : Math.random();
        set(
            n * size,
            Math.floor(share * Math.min(lengths[n % lengths.length], 2 ** (8 * size - 1))),
            true,
        );
    }
}

async function timedInput(plan, slot, sample) {
    const bytes = new Uint8Array(wholeWords(plan.bytesOf(slot)));
    const limit = plan.indexLimits.find((limit) => limit.slot === slot);
    if (limit) {
        fillWithIndices(bytes.subarray(0, plan.bytesOf(slot)), plan.tensors[slot].size, limit);
        return bytes;
    }
    const part = await unpacked(sample);
    for (let at = 0; part.length && at < bytes.length; at += part.length) {
        bytes.set(part.subarray(0, bytes.length - at), at);
    }
    return bytes;
}

// The milliseconds for each call.
async function burst(device, record, calls) {
    const encoder = device.createCommandEncoder();
    for (let n = 0; n < calls; ++n) {
        record(encoder);
    }
    const commands = encoder.finish();
    await device.queue.onSubmittedWorkDone();
    const start = performance.now();
    device.queue.submit([commands]);
    await device.queue.onSubmittedWorkDone();
    return (performance.now() - start) / calls;
}

// The median milliseconds of each contender.
async function race(device, contenders) {
    const calls = contenders.map(() => 1),
        times = contenders.map(() => []);
    for (const [n, record] of contenders.entries()) {
        await burst(device, record, 1); // which compiles it
        while (
            calls[n] < LONGEST_BURST &&
            (await burst(device, record, calls[n])) * calls[n] < BURST_MS
        ) {
            calls[n] *= 4;
        }
    }
    const deadline = performance.now() + PATIENCE_MS;
    for (let round = 0; round < ROUNDS && performance.now() < deadline; ++round) {
        for (const [n, record] of contenders.entries()) {
            times[n].push(await burst(device, record, calls[n]));
        }
    }
    return times.map((samples) => samples.sort((a, b) => a - b)[samples.length >> 1]);
}

function timeCall(kernel, call) {
    return withBuffers(kernel.device, async (buffers) => {
        const plan = kernel.plan(call.inputs, call.values),
            inputCount = call.inputs.length;
        const inputs = await Promise.all(
            call.inputs.map(async (layout, slot) => ({
                ...layout,
                buffer: buffers.holding(await timedInput(plan, slot, layout.bytes)),
            })),
        );
        const outputs = call.outputs.map((layout, n) => ({
            ...layout,
            buffer: buffers.empty(plan.bytesOf(inputCount + n)),
        }));
        const workspace = { buffer: buffers.empty(plan.workspaceBytes) };
        const [from, to] = [0, 1].map(() => buffers.empty(call.bytesMoved / 2));
        const [own, copy] = await race(kernel.device, [
            (encoder) =>
                kernel.record(encoder, inputs, outputs, { values: call.values, workspace }),
            (encoder) => encoder.copyBufferToBuffer(from, 0, to, 0, from.size),
        ]);
        const shapes = inputs.map(({ shape }) => shape);
        return {
            variant: plan.variant,
            shapes,
            bytes_moved: call.bytesMoved,
            seconds: own / 1000,
            copy_seconds: copy / 1000,
        };
    });
}
