#include "cpu.mako"
#include "segments/lengths.mako"

// Counts the entries that are not ignored, in each ${"piece" if k.is_by_piece else "segment"}.
kernel count()
{
    <%cpu:each_task>
        count_item(task);
    </%cpu:each_task>
}
