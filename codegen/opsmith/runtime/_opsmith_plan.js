// SPDX-License-Identifier: MIT
// What a stub's `plan` function works with: a call's shapes in, its launches out.

import { ceilDiv, denseStrides, sameShape } from "./_opsmith_sizes.js";

// A launch names each buffer by its slot: the inputs, the outputs, and these two.
export const WORKSPACE = -2,
    BAD_INDEX = -1;
export const ALIGNMENT = 256; // of a binding's start
export const PACK_BYTES = 16;

export const roundedUp = (size, step) => ceilDiv(size, step) * step;
const shown = (value) => (Array.isArray(value) ? `[${value.join(", ")}]` : String(value));
const isSize = (n) => Number.isSafeInteger(n) && n >= 0;

export class Call {
    units = 64; // WebGPU does not say how many a device has

    // Filled in by the stub.
    variant = "";
    views = {};
    outputShapes = [];
    workspaceBytes = 0;
    launches = [];
    indexLimits = [];

    // `aligned` says that every tensor starts at a multiple of PACK_BYTES.
    constructor(signature, inputs, values, { inPlace = false, aligned = true } = {}) {
        Object.assign(this, { signature, values, inPlace, aligned });
        this.tensors = [...signature.inputs, ...signature.outputs];
        const takes = signature.inputs.map(({ name }) => name).join(", ");
        this.require(inputs.length === signature.inputs.length, "its inputs are {}", takes);
        for (const [slot, { shape, strides = [] }] of inputs.entries()) {
            const isSound = Array.isArray(shape) && [...shape, ...strides].every(isSize);
            this.require(
                isSound,
                "{} needs a shape, and any strides, of whole numbers from 0",
                this.nameOf(slot),
            );
        }
        for (const name of Object.keys(values)) {
            this.require(
                signature.values.includes(name),
                "{} is no run-time value; it takes {}",
                name,
                signature.values,
            );
        }
        this.shapes = inputs.map(({ shape }) => shape);
        this.strides = inputs.map(({ shape, strides }) => strides ?? denseStrides(shape));
    }

    // The message has a {} for each of `values`.
    require(test, message, ...values) {
        if (!test) {
            const text = message.replaceAll("{}", () => shown(values.shift()));
            throw new RangeError(`${this.signature.name}: ${text}`);
        }
    }

    nameOf(slot) {
        return slot === WORKSPACE
            ? "the workspace"
            : slot === BAD_INDEX
              ? "the flag"
              : this.tensors[slot].name;
    }

    shapeOf(slot) {
        return this.shapes[slot] ?? this.outputShapes[slot - this.shapes.length];
    }

    // At which the kernels read or write a tensor.
    stridesOf(slot) {
        return this.views[slot] ?? denseStrides(this.shapeOf(slot));
    }

    // From a tensor's first element to the end of its last.
    bytesOf(slot) {
        const [shape, strides] = [this.shapeOf(slot), this.stridesOf(slot)];
        const span = shape.reduce((span, extent, dim) => span + (extent - 1) * strides[dim], 1);
        return shape.includes(0) ? 0 : span * this.tensors[slot].size;
    }

    extents(slot, rank) {
        const shape = this.shapes[slot];
        this.require(
            shape.length === rank,
            "{} must have rank {}, but its shape is {}",
            this.nameOf(slot),
            rank,
            shape,
        );
        return shape;
    }

    integer(name) {
        const value = this.values[name];
        this.require(
            Number.isSafeInteger(value),
            "the value {} must be a whole number, not {}",
            name,
            value,
        );
        return value;
    }

    shape(name) {
        const list = [this.values[name]].flat();
        this.require(
            list.every(Number.isSafeInteger),
            "the value {} must be a list of whole numbers, not {}",
            name,
            list,
        );
        return list;
    }

    // A list of the first input's axes, as a bit mask.
    axes(name) {
        const [rank, axes] = [this.shapes[0].length, this.shape(name)];
        let mask = 0;
        for (const axis of axes) {
            const bit = 1 << (axis < 0 ? axis + rank : axis);
            this.require(
                axis >= -rank && axis < rank,
                "axis {} is out of range for rank {}",
                axis,
                rank,
            );
            this.require(!(mask & bit), "{} {} repeats an axis", name, axes);
            mask |= bit;
        }
        return mask;
    }

    expect(slot, shape, found = this.shapes[slot]) {
        this.require(
            sameShape(found, shape),
            "{} must have shape {}, not {}",
            this.nameOf(slot),
            shape,
            found,
        );
    }

    // What an input's values must be below. Offsets may equal it, and must not decrease.
    limit(slot, lengths, areOffsets = false) {
        this.indexLimits.push({ slot, lengths, areOffsets });
    }

    scratch(count, size) {
        const bytes = roundedUp(Math.max(count * size, PACK_BYTES), ALIGNMENT);
        this.workspaceBytes += bytes;
        return { slot: WORKSPACE, offset: this.workspaceBytes - bytes, size, bytes };
    }

    launch(entryPoint, groups, buffers, sizes) {
        if (groups > 0) {
            this.launches.push({
                entryPoint,
                groups,
                places: buffers.map((x) => this.#placeOf(x)),
                sizes,
            });
        }
    }

    #placeOf(slot) {
        if (slot === BAD_INDEX) {
            return { slot, offset: 0, size: 4, bytes: 4 };
        }
        return typeof slot === "object"
            ? slot
            : { slot, offset: 0, size: this.tensors[slot].size, bytes: this.bytesOf(slot) };
    }
}
