// SPDX-License-Identifier: MIT
// Arithmetic on sizes and shapes, as stubs' `plan` functions use it.

export const floorDiv = (a, b) => Math.floor(a / b);
export const floorMod = (a, b) => a - floorDiv(a, b) * b;
export const ceilDiv = (a, b) => (b ? Math.ceil(a / b) : 0);
export const ceilLog2 = (n) => (n > 1 ? (n - 1).toString(2).length : 0);
export const powerOfTwo = (exponent) => (exponent >= 0 && exponent < 63 ? 2 ** exponent : 0);
export const gcd = (a, b) => (b ? gcd(b, a % b) : Math.abs(a));
export const bitOr = (a, b) => a | b;

// The multiplier that divides 31-bit numbers by `divisor`, as a signed 32-bit argument.
export function reciprocal(divisor) {
    if (!(divisor > 0 && divisor < 2 ** 31)) {
        return 0;
    }
    const excess = BigInt(2 ** ceilLog2(divisor) - divisor);
    return Number(BigInt.asIntN(32, (excess << 32n) / BigInt(divisor) + 1n));
}

// The two sizes with which a kernel divides.
export const asDivisor = (divisor) => [divisor, reciprocal(divisor)];

// The least number whose product with `n` leaves 1. The two have no common factor.
export function inverse(n, modulus) {
    let [a, b, x, y] = [floorMod(n, modulus), modulus, 1, 0];
    while (b) {
        [a, b, x, y] = [b, a % b, y, x - floorDiv(a, b) * y];
    }
    return floorMod(x, modulus);
}

// The rest serves kernels of any rank. A set of dims is a mask, with bit 0 for dim 0.

export const rankOf = (shape) => shape.length;
export const extentAt = (shape, dim) => shape[dim] ?? 1; // 1 outside the shape, which pads it
export const leastExtent = (shape) => Math.min(1, ...shape);
export const countOf = (shape) => shape.reduce((count, extent) => count * extent, 1);
export const denseStrides = (shape) => shape.map((_, dim) => countOf(shape.slice(dim + 1)));
export const keepDims = (shape, dims) => shape.filter((_, dim) => (dims >> dim) & 1);
export const dropDims = (shape, dims) => keepDims(shape, ~dims);
export const onesAt = (shape, dims) => shape.map((extent, dim) => ((dims >> dim) & 1 ? 1 : extent));
export const joined = (a, b) => [...a, ...b];
export const fitsWithin = (a, b) => a.length === b.length && a.every((x, dim) => x <= b[dim]);
export const sameShape = (a, b) => fitsWithin(a, b) && fitsWithin(b, a);

// Whether each stride steps past all that the smaller ones span, so that no elements meet.
export function isNested(extents, strides) {
    const dims = strides.map((step, dim) => [step, extents[dim]]);
    let span = 1;
    for (const [step, extent] of dims.sort((a, b) => a[0] - b[0] || a[1] - b[1])) {
        if (extent > 1 && step < span) {
            return extents.includes(0);
        }
        span += (extent - 1) * step;
    }
    return true;
}

// The dims at which a contiguous run ends. Extents of 1 neither end a run nor break one.
export function runEnds(extents, strides) {
    let [ends, continuing] = [0, -1];
    for (let dim = extents.length - 1; dim >= 0; --dim) {
        if (extents[dim] !== 1) {
            ends |= (strides[dim] !== continuing) << dim;
            continuing = strides[dim] * extents[dim];
        }
    }
    return ends;
}

// One extent for each run. Its strides are `keepDims(strides, ends)`.
export function mergeRuns(extents, ends) {
    const merged = [];
    let run = 1;
    for (const [dim, extent] of extents.entries()) {
        run *= extent;
        if ((ends >> dim) & 1) {
            merged.push(run);
            run = 1;
        }
    }
    return merged;
}
