//! A bar for each race.

use std::fmt::Write;

const ROW: usize = 22;
const LABEL_WIDTH: usize = 110;
const LONGEST_BAR: f64 = 460.0;

/// `ratios` are edgebus's rates against the faster peer's.
pub fn svg(ratios: &[(String, f64)]) -> String {
    let scale = LONGEST_BAR / ratios.iter().map(|(_, ratio)| *ratio).fold(1.0, f64::max);
    let (height, level) = ((ratios.len() + 2) * ROW, LABEL_WIDTH as f64 + scale);
    let mut rows = String::new();
    for (row, (name, ratio)) in (1..).zip(ratios) {
        let (top, width) = (row * ROW + 10, ratio * scale);
        let (base, end) = (top + 12, LABEL_WIDTH + width as usize + 6);
        let _ = writeln!(
            rows,
            r##"<text x="8" y="{base}">{name}</text><rect x="{LABEL_WIDTH}" y="{top}" width="{width:.0}" height="15" fill="#4a7fb5"/><text x="{end}" y="{base}">{ratio:.1}x</text>"##
        );
    }
    format!(
        r##"<svg xmlns="http://www.w3.org/2000/svg" width="620" height="{height}" font-family="sans-serif" font-size="13">
<rect width="100%" height="100%" fill="white"/>
<text x="8" y="18" font-weight="bold">Records per CPU-second, against the faster peer (dashed)</text>
{rows}<path d="M{level:.0} 26V{height}" stroke="black" stroke-dasharray="4"/>
</svg>
"##
    )
}
