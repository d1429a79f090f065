// Part of a page that Opsmith wrote.
// Checking one call between poisoned guard bands, which show a stray write or a missed one.
"use strict";

const POISON = 0x7b,
    BAND = 256;

function fromFloat16(bits) {
    const exponent = (bits >> 10) & 31,
        digits = bits & 1023;
    const size =
        exponent === 31
            ? digits
                ? NaN
                : Infinity
            : exponent
              ? (1024 + digits) * 2 ** (exponent - 25)
              : digits * 2 ** -24;
    return bits >> 15 ? -size : size;
}

// Gives the value of each element. One whose type has only a size is shown as its bytes.
function readerOf(bytes, { dtype, size }) {
    const view = new DataView(bytes.buffer, bytes.byteOffset),
        word = new DataView(new ArrayBuffer(4));
    const fromBfloat16 = (bits) => (word.setUint16(0, bits), word.getFloat32(0));
    const getter = `get${size === 8 ? "Big" : ""}${dtype[0].toUpperCase()}${dtype.slice(1)}`;
    if (dtype.endsWith("float16")) {
        return (n) =>
            (dtype === "float16" ? fromFloat16 : fromBfloat16)(view.getUint16(2 * n, true));
    }
    return (n) =>
        view[getter]?.(n * size, true) ??
        `bytes ${bytes.slice(n * size, n * size + size).join(" ")}`;
}

async function compare(got, answer, tensor, counts) {
    const [want, open] = await Promise.all([answer.bytes, answer.open].map(unpacked));
    const [low, high] = await Promise.all(
        [answer.low, answer.high].map(
            async (packed) => packed && new Float32Array((await unpacked(packed)).buffer),
        ),
    );
    const [found, wanted] = [got, want].map((bytes) => readerOf(bytes, tensor)),
        { size } = tensor;
    const isSame = (n) =>
        want.subarray(n * size, n * size + size).every((byte, m) => byte === got[n * size + m]);
    const isNear = (n) =>
        (low[n] <= found(n) && found(n) <= high[n]) ||
        (Number.isNaN(found(n)) && Number.isNaN(wanted(n)));
    const judged = [...open.keys()].filter((n) => !open[n]);
    const wrong = judged.filter((n) => !((low && isNear(n)) || isSame(n))),
        [first] = wrong;
    if (wrong.length) {
        throw new Error(
            `element ${first} of ${tensor.name} is ${found(first)}, not ${wanted(first)}; ` +
                `${wrong.length} of ${open.length} are wrong`,
        );
    }
    counts.judged += judged.length;
    counts.open += open.length - judged.length;
}

// Returns the outputs' bytes.
async function runGuarded(kernel, buffers, call) {
    const { signature, device } = kernel;
    const place = (name, layout, size, length, bytes = []) => {
        const offset = BAND + (call.misaligned ? size : 0);
        const before = new Uint8Array(wholeWords(offset + length + BAND)).fill(POISON);
        before.set(bytes, offset);
        return {
            name,
            shape: layout.shape,
            strides: layout.strides,
            buffer: buffers.holding(before),
            offset,
            length,
            before,
        };
    };
    const placeAll = (layouts, tensors, isFilled) =>
        Promise.all(
            layouts.map(async (layout, n) => {
                const bytes = await unpacked(layout.bytes);
                return place(
                    tensors[n].name,
                    layout,
                    tensors[n].size,
                    bytes.length,
                    isFilled ? bytes : [],
                );
            }),
        );
    const inputs = await placeAll(call.inputs, signature.inputs, true);
    const outputs = call.inPlace
        ? [inputs[0]]
        : await placeAll(call.outputs, signature.outputs, false);
    const workspace = place(
        "the workspace",
        {},
        1,
        kernel.query(inputs, call.values).workspaceBytes,
    );
    submit(device, (encoder) =>
        kernel.record(encoder, inputs, outputs, { values: call.values, workspace }),
    );

    const wasReported = await kernel.check().then(
        () => false,
        (error) => error instanceof RangeError || Promise.reject(error),
    );
    if (wasReported !== call.hasBadIndex) {
        throw new Error(wasReported ? "a good index was refused" : "a bad index went unreported");
    }
    for (const tensor of new Set([...inputs, ...outputs, workspace])) {
        const after = await buffers.read(tensor.buffer),
            mayChange = tensor === workspace || outputs.includes(tensor);
        const isWithin = (n) =>
            mayChange && n >= tensor.offset && n < tensor.offset + tensor.length;
        if (after.some((byte, n) => byte !== tensor.before[n] && !isWithin(n))) {
            throw new Error(
                `${mayChange ? "memory just outside" : "the input"} ${tensor.name} was written`,
            );
        }
        tensor.after = after.slice(tensor.offset, tensor.offset + tensor.length);
    }
    return outputs.map(({ after }) => after);
}

// Throws if the call is wrong. Adds to the `counts` of values that were `judged`, and left `open`.
function checkCall(kernel, call, counts) {
    return withBuffers(kernel.device, async (buffers) => {
        const outputs = await runGuarded(kernel, buffers, call);
        await Promise.all(
            outputs.map((got, n) =>
                compare(got, call.outputs[n], kernel.signature.outputs[n], counts),
            ),
        );
        const again = call.repeats ? await runGuarded(kernel, buffers, call) : [];
        if (again.some((bytes, n) => bytes.some((byte, m) => byte !== outputs[n][m]))) {
            throw new Error("a second run gave other bits");
        }
    });
}
