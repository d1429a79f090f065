#include "cpu.mako"
#include "gpu.mako"

#define WIDTH ${k.width}

// Neighbouring threads write neighbouring outputs.
kernel elements()
{
    <%gpu:elements>
        const index_t row = divide(i, WIDTH), column = i - row * WIDTH;
        out[i] = x[row * WIDTH + WIDTH - 1 - column];
    </%gpu:elements>
}

// Reverses one row at a time.
kernel rows()
{
    <%cpu:each_task>
        for (index_t n = 0; n < WIDTH; ++n) {
            out[task * WIDTH + n] = x[task * WIDTH + WIDTH - 1 - n];
        }
    </%cpu:each_task>
}
