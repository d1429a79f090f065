#include "gpu.mako"
#include "segments/lengths.mako"

// Counts the entries that are not ignored, in each ${"piece" if k.is_by_piece else "segment"}.
kernel count()
{
    <%gpu:elements>
        count_item(i);
    </%gpu:elements>
}
