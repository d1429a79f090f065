<%
    import math

    left, top, pitch, span = 230, 56, 20, 480
    most = max(math.ceil(max((ratio for _, ratio in ratios), default=1)), 2)
    x = lambda ratio: round(left + span * ratio / most, 1)
    bottom = top + pitch * len(ratios)
%>\
<svg xmlns="http://www.w3.org/2000/svg" width="${left + span + 50}" height="${bottom + 30}" font-family="sans-serif" font-size="12">
<rect width="100%" height="100%" fill="white"/>
<text x="10" y="22" font-size="15" font-weight="bold">Speed over the fastest peer${f": geometric mean {mean:.2f}" if mean else ""}</text>
<text x="10" y="40" fill="#555">${device | h}</text>
% for tick in range(0, most + 1, math.ceil(most / 10)):
<line x1="${x(tick)}" x2="${x(tick)}" y1="${top}" y2="${bottom}" stroke="#ddd"/>
<text x="${x(tick)}" y="${bottom + 16}" text-anchor="middle">${tick}x</text>
% endfor
% for name, ratio in ratios:
<% y = top + pitch * loop.index %>\
<text x="${left - 8}" y="${y + 14}" text-anchor="end">${name}</text>
<rect x="${left}" y="${y + 3}" width="${round(x(ratio) - left, 1)}" height="14" fill="${"#2b7bba" if ratio >= 1 else "#d9822b"}"/>
<text x="${x(max(ratio, 1)) + 5}" y="${y + 14}">${f"{ratio:.2f}"}</text>
% endfor
<line x1="${x(1)}" x2="${x(1)}" y1="${top}" y2="${bottom}" stroke="black"/>
</svg>
