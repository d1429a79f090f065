// SPDX-License-Identifier: MIT
// The kernel that `load` gives. A tensor is { buffer, shape }, with an `offset` in bytes and
// `strides` in elements if it needs them.

import { dispatchFor } from "./_opsmith_bindings.js";
import { ALIGNMENT, BAD_INDEX, Call, PACK_BYTES, WORKSPACE, roundedUp } from "./_opsmith_plan.js";
import { denseStrides } from "./_opsmith_sizes.js";

// `source` is WGSL, or a URL to fetch it from.
export async function loadKernel(device, signature, plan, source) {
    if (source instanceof URL) {
        const response = await fetch(source);
        if (!response.ok) {
            throw new Error(`${signature.name}: fetching ${source} gave status ${response.status}`);
        }
        source = await response.text();
    }
    device.pushErrorScope("validation");
    const kernel = new Kernel(device, signature, plan, source);
    const error = await device.popErrorScope();
    if (error) {
        throw new Error(`${signature.name} did not compile: ${error.message}`);
    }
    return kernel;
}

const losses = new WeakMap(); // by device, an object that gets the reason once it is lost

function lossOf(device) {
    if (!losses.has(device)) {
        const loss = {};
        losses.set(device, loss);
        device.lost.then(({ message, reason }) => (loss.reason = message || reason));
    }
    return losses.get(device);
}

class Kernel {
    #plan;
    #source;
    #loss;
    #flag;
    #workspace;
    #modules = new Map();
    #pipelines = new Map();
    #spares = new Map();
    #uniforms = { words: [] };

    constructor(device, signature, plan, source) {
        Object.assign(this, { device, signature });
        [this.#plan, this.#source, this.#loss] = [plan, source, lossOf(device)];
        this.#flag = this.#newBuffer(4);
        this.#module(false);
    }

    // The outputs' shapes and the workspace's size, for inputs of these shapes wherever they start.
    query(inputs, values = {}) {
        const calls = [true, false].map((aligned) => this.plan(inputs, values, { aligned }));
        const bytes = Math.max(...calls.map((call) => call.workspaceBytes));
        return { outputShapes: calls[0].outputShapes, workspaceBytes: bytes && bytes + ALIGNMENT };
    }

    // The variant, the output shapes, the scratch and the launches.
    plan(inputs, values = {}, facts = {}) {
        const call = new Call(this.signature, inputs, values, facts);
        this.#plan(call);
        return call;
    }

    // Adds a compute pass to a GPUCommandEncoder, and returns the variant's name. A refused call adds
    // nothing. Without a `workspace`, which is { buffer, offset }, the kernel keeps one of its own.
    record(encoder, inputs, outputs, { values = {}, workspace } = {}) {
        this.#refuseIfLost();
        const regions = [...inputs, ...outputs].map((tensor) => ({
            ...tensor,
            offset: tensor.offset ?? 0,
        }));
        const [data, out] = [regions[0], regions[inputs.length]];
        const call = this.plan(inputs, values, {
            inPlace:
                this.signature.replacesInput &&
                data?.buffer === out?.buffer &&
                data?.offset === out?.offset,
            aligned: regions.every(({ offset }) => offset % PACK_BYTES === 0),
        });
        const lent = workspace && {
            buffer: workspace.buffer,
            offset: roundedUp(workspace.offset ?? 0, ALIGNMENT),
        };
        checkTensors(call, regions, lent);
        const others = {
            [WORKSPACE]: lent ?? this.#ownWorkspace(call),
            [BAD_INDEX]: { buffer: this.#flag, offset: 0 },
        };
        // A larger one could make an offset overflow.
        const mostBytes = Math.min(this.device.limits.maxStorageBufferBindingSize, 2 ** 31 - 1);
        const dispatches = call.launches.map((launch) =>
            dispatchFor(call, launch, { ...regions, ...others }, mostBytes),
        );
        if (dispatches.length) {
            this.#dispatch(encoder, dispatches);
        }
        return call.variant;
    }

    // Waits for what has been submitted, and rejects if any of it met an index out of range.
    async check() {
        const copy = this.device.createBuffer({
            size: 4,
            usage: GPUBufferUsage.MAP_READ | GPUBufferUsage.COPY_DST,
        });
        const encoder = this.device.createCommandEncoder();
        encoder.copyBufferToBuffer(this.#flag, 0, copy, 0, 4);
        encoder.clearBuffer(this.#flag);
        this.device.queue.submit([encoder.finish()]);
        await copy.mapAsync(GPUMapMode.READ).catch((error) => {
            this.#refuseIfLost();
            throw error;
        });
        const [isBad] = new Int32Array(copy.getMappedRange());
        copy.destroy();
        if (isBad) {
            throw new RangeError(`${this.signature.name}: an index is out of range for its axis`);
        }
    }

    #refuseIfLost() {
        if (this.#loss.reason) {
            throw new Error(
                `${this.signature.name}: the device was lost (${this.#loss.reason}): load the kernel on a new one`,
            );
        }
    }

    #newBuffer(size) {
        const usage = GPUBufferUsage.STORAGE | GPUBufferUsage.COPY_SRC | GPUBufferUsage.COPY_DST;
        return this.device.createBuffer({ size, usage });
    }

    #ownWorkspace(call) {
        const [bytes, most] = [call.workspaceBytes, this.device.limits.maxBufferSize];
        call.require(
            bytes <= most,
            "the workspace takes {} bytes, but the device's maxBufferSize allows {}",
            bytes,
            most,
        );
        if (bytes > (this.#workspace?.size ?? 0)) {
            this.#workspace = this.#newBuffer(bytes);
        }
        return { buffer: this.#workspace, offset: 0 };
    }

    #module(isWritable) {
        return kept(this.#modules, isWritable, () => {
            const code = isWritable
                ? this.#source.replaceAll("var<storage, read>", "var<storage, read_write>")
                : this.#source;
            return this.device.createShaderModule({ code, label: this.signature.name });
        });
    }

    #pipeline({ symbol, ranges, sharesBuffers }) {
        return kept(this.#pipelines, `${symbol} ${sharesBuffers}`, () => {
            const types = ranges.map((x) => [
                x.binding,
                x.isInput && !sharesBuffers ? "read-only-storage" : "storage",
            ]);
            const entries = [[0, "uniform"], [1, "uniform"], ...types].map(([binding, type]) => ({
                binding,
                visibility: GPUShaderStage.COMPUTE,
                buffer: { type },
            }));
            const layout = this.device.createBindGroupLayout({ entries });
            const pipeline = this.device.createComputePipeline({
                layout: this.device.createPipelineLayout({ bindGroupLayouts: [layout] }),
                compute: { module: this.#module(sharesBuffers), entryPoint: symbol },
            });
            return { pipeline, layout };
        });
    }

    // A buffer that never changes, since the calls that use it may not have run yet.
    #holding(words) {
        const held = this.#uniforms.words;
        if (words.length !== held.length || words.some((word, n) => word !== held[n])) {
            const usage = GPUBufferUsage.UNIFORM | GPUBufferUsage.COPY_DST;
            this.#uniforms = {
                words,
                buffer: this.device.createBuffer({ size: words.byteLength, usage }),
            };
            this.device.queue.writeBuffer(this.#uniforms.buffer, 0, words);
        }
        return this.#uniforms.buffer;
    }

    #dispatch(encoder, dispatches) {
        const step = roundedUp(
            Math.max(...dispatches.map((x) => x.uniforms.byteLength)),
            ALIGNMENT,
        );
        const words = new Int32Array((dispatches.length * step) / 4);
        dispatches.forEach(({ uniforms }, n) => words.set(uniforms, (n * step) / 4));
        const uniforms = this.#holding(words),
            pass = encoder.beginComputePass({ label: this.signature.name });
        for (const [n, dispatch] of dispatches.entries()) {
            const { pipeline, layout } = this.#pipeline(dispatch);
            const entries = [
                { binding: 0, resource: { buffer: uniforms, offset: n * step, size: ALIGNMENT } },
                {
                    binding: 1,
                    resource: {
                        buffer: uniforms,
                        offset: n * step + ALIGNMENT,
                        size: step - ALIGNMENT,
                    },
                },
                ...dispatch.ranges.map((range) => ({
                    binding: range.binding,
                    resource: this.#resource(range),
                })),
            ];
            pass.setPipeline(pipeline);
            pass.setBindGroup(0, this.device.createBindGroup({ layout, entries }));
            pass.dispatchWorkgroups(...dispatch.grid);
        }
        pass.end();
    }

    #resource({ binding, buffer, offset, end }) {
        if (buffer) {
            return { buffer, offset, size: end - offset };
        }
        return { buffer: kept(this.#spares, binding, () => this.#newBuffer(PACK_BYTES)) };
    }
}

function kept(map, key, make) {
    if (!map.has(key)) {
        map.set(key, make());
    }
    return map.get(key);
}

function checkTensors(call, regions, workspace) {
    const inputCount = call.shapes.length;
    const gives = call.signature.outputs.map(({ name }) => name).join(", ");
    call.require(regions.length === call.tensors.length, "its outputs are {}", gives);
    const spans = regions.map(({ buffer, offset, shape, strides }, slot) => {
        const [name, wanted, bytes] = [call.nameOf(slot), call.stridesOf(slot), call.bytesOf(slot)];
        call.expect(slot, call.shapeOf(slot), shape ?? []);
        const given = strides ?? denseStrides(shape ?? []),
            size = call.tensors[slot].size;
        const liesRight =
            !bytes || wanted.every((step, dim) => shape[dim] === 1 || step === given[dim]);
        call.require(liesRight, "{} must have strides {}, not {}", name, wanted, given);
        call.require(offset % size === 0, "{} must start at a multiple of {} bytes", name, size);
        return { name, buffer, offset, bytes, strides: String(wanted) };
    });
    spans.push(
        ...(workspace
            ? [{ name: call.nameOf(WORKSPACE), ...workspace, bytes: call.workspaceBytes }]
            : []),
    );
    for (const [slot, a] of spans.entries()) {
        const end = a.offset + a.bytes;
        const isUsable =
            a.buffer?.usage & GPUBufferUsage.STORAGE && a.buffer.mapState === "unmapped";
        call.require(
            isUsable && a.offset >= 0,
            "{} needs an unmapped STORAGE buffer, and an offset from 0",
            a.name,
        );
        call.require(
            !a.bytes || end <= a.buffer.size,
            "the buffer of {} must have {} bytes, not {}",
            a.name,
            end,
            a.buffer.size,
        );
        const replaces = call.inPlace && slot === inputCount && a.strides === spans[0].strides;
        for (const b of slot < inputCount ? [] : spans.slice(Number(replaces), slot)) {
            const isApart =
                a.buffer !== b.buffer ||
                Math.min(end, b.offset + b.bytes) <= Math.max(a.offset, b.offset);
            call.require(isApart, "{} overlaps {}: give it memory of its own", a.name, b.name);
        }
    }
}
