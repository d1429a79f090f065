## What all of a pool's kernels know. The input is planes x POINTS x CHANNELS, and the output is
## planes x WINDOWS x CHANNELS. A gradient goes the other way, from `grad` to `out`.
#include "combining/state.mako"
#include "windows.mako"

#define CHANNELS ${k.p.channels}
#define AVERAGES ${k.p.averages}

## Whether `indices` says where each window's maximum is.
#define TRACKS ${k.p.tracks}

## The loops over what an output takes in are `k.nest.loops`: over a window's points or, for a
## gradient, over a point's windows. These are the number in its plane of the one in hand, worked out
## from the loops' counters. A kernel that takes whole lines has loops for z and y alone.
#define THIS_POINT ${k.place}
#define THIS_WINDOW ${k.place}
#define THIS_LINE ${k.place}

## What an average divides the window in hand by. DIVISOR_AT is given the window's last coordinates:
## those that `k.nest` has no loop for. Any that it is not given add no factor.
#define DIVISOR_AT ${k.divisor}
#define DIVISOR DIVISOR_AT()

// What one window sends back to the point `x`: nothing where its norm is 0.
T lp_share(const T grad, const T x, const T norm)
{
    const T sign = x > 0 ? (T)1 : x < 0 ? (T)-1 : x;
    const T slope = sign * pow(fabs(x / norm), ${k.p.power - 1.0});
    return norm == 0 || x == 0 ? 0 : grad * slope;
}
