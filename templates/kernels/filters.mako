## The weights with which resize and grid sample interpolate.

// Keys' cubic within one point of its centre, and from one to two. As factors, they end in exact zeros.
T cubic_near(const T distance, const wide_t a)
{
    return (distance - 1) * (((a + 2) * distance - 1) * distance - 1);
}

T cubic_far(const T distance, const wide_t a)
{
    return a * (distance - 1) * (distance - 2) * (distance - 2);
}
