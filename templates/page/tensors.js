// Part of a page that Opsmith wrote.
// Moving bytes to the device and back.
"use strict";

const wholeWords = (bytes) => Math.ceil(bytes / 4) * 4;

async function unpacked(text) {
    const packed = Uint8Array.from(atob(text), (letter) => letter.charCodeAt(0));
    const stream = new Blob([packed]).stream().pipeThrough(new DecompressionStream("gzip"));
    return new Uint8Array(await new Response(stream).arrayBuffer());
}

// The buffers of one call, which are destroyed together.
class Buffers {
    #made = [];

    constructor(device) {
        this.device = device;
    }

    empty(size, usage = GPUBufferUsage.STORAGE | GPUBufferUsage.COPY_SRC) {
        this.#made.push(
            this.device.createBuffer({
                size: wholeWords(size),
                usage: usage | GPUBufferUsage.COPY_DST,
            }),
        );
        return this.#made.at(-1);
    }

    // `bytes` are whole words.
    holding(bytes) {
        const buffer = this.empty(bytes.length);
        this.device.queue.writeBuffer(buffer, 0, bytes);
        return buffer;
    }

    async read(buffer) {
        const copy = this.empty(buffer.size, GPUBufferUsage.MAP_READ);
        submit(this.device, (encoder) =>
            encoder.copyBufferToBuffer(buffer, 0, copy, 0, buffer.size),
        );
        await copy.mapAsync(GPUMapMode.READ);
        return new Uint8Array(copy.getMappedRange());
    }

    destroy() {
        this.#made.forEach((buffer) => buffer.destroy());
    }
}

function submit(device, record) {
    const encoder = device.createCommandEncoder();
    record(encoder);
    device.queue.submit([encoder.finish()]);
}

// Runs `work` with some `Buffers`. What WebGPU refuses on the way is thrown in place of its effects.
async function withBuffers(device, work) {
    const buffers = new Buffers(device),
        scopes = ["validation", "out-of-memory", "internal"];
    scopes.forEach((scope) => device.pushErrorScope(scope));
    try {
        return await work(buffers);
    } finally {
        const errors = await Promise.all(scopes.map(() => device.popErrorScope()));
        buffers.destroy();
        for (const error of errors.filter(Boolean)) {
            throw new Error(error.message);
        }
    }
}
