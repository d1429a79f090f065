## What users' expressions call. The functions of integers give unsigned bits, which wrap.

T sigmoid(const T x)
{
    return (T)1 / ((T)1 + exp(-x));
}

// Python's floor division. Flooring a / b would be wrong where that rounds up to a whole number.
T floor_quotient(const T a, const T b)
{
    const T rest = fmod(a, b);
    const T borrow = (rest < 0 && b > 0) || (rest > 0 && b < 0) ? (T)1 : 0;
    const T rough = (a - rest) / b - borrow, below = floor(rough);
    const T whole = rough - below > 0.5 ? below + 1 : below;
    return b == 0 ? a / b : whole == 0 ? 0 * (a / b) : whole;  // a zero has the sign of a / b
}

// Python's a % b, which has the sign of b.
T modulo(const T a, const T b)
{
    const T rest = fmod(a, b);
    const T moved = (rest < 0 && b > 0) || (rest > 0 && b < 0) ? rest + b : rest;
    return rest != 0 ? moved : b < 0 ? (T)-0.0 : 0;
}

unsigned_of(T) whole_magnitude(const T x)
{
    const unsigned_of(T) bits = x;
    return x < 0 ? 0 - bits : bits;
}

// Truncates. Dividing by 0 gives 0, and nothing traps.
unsigned_of(T) whole_quotient(const T a, const T b)
{
    const T divisor = b == 0 || (is_signed(T) && b == -1) ? 1 : b;
    const unsigned_of(T) bits = a / divisor;
    return b == 0 ? 0 : is_signed(T) && b == -1 ? 0 - bits : bits;
}

// Python's floor division. Dividing by 0 gives 0, and nothing traps.
unsigned_of(T) whole_floor_quotient(const T a, const T b)
{
    const T divisor = b == 0 || b == -1 ? 1 : b;
    const T borrow = a % divisor != 0 && (a ^ b) < 0 ? (T)1 : 0;
    const unsigned_of(T) bits = a / divisor - borrow;
    return b == 0 ? 0 : b == -1 ? 0 - bits : bits;
}

// Python's a % b, which has the sign of b. Dividing by 0 gives 0, and nothing traps.
unsigned_of(T) whole_modulo(const T a, const T b)
{
    const T rest = a % (b == 0 || (is_signed(T) && b == -1) ? 1 : b);
    return rest + (is_signed(T) && rest != 0 && (rest ^ b) < 0 ? b : 0);
}

// By squaring, and so that it wraps. A negative power truncates, as a division does.
unsigned_of(T) whole_power(const T base, const T power)
{
    unsigned_of(T) result = 1, factor = base;
    for (unsigned_of(T) rest = power; any(rest != 0); rest >>= 1) {
        result = (rest & 1) != 0 ? result * factor : result;
        factor *= factor;
    }
    return is_signed(T) && power < 0 && base != 1 && base != -1 ? 0 : result;
}
