## The `image` is planes x POINTS. The `columns` are planes x TAPS x WINDOWS, or as patches
## samples x WINDOWS x CHANNELS x TAPS.
#include "windows.mako"

#define CHANNELS ${k.p.channels}
#define TAPS ${k.p.g.taps}
#define PATCH_SIZE ${k.p.patch_size}

## The offset of a tap's z, y and x, of a window's z, y and x.
#define IN_COLUMNS ${k.in_columns}
