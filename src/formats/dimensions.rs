//! The size of a grid or a block, as the tools write it.

/// `32x8x1`, `(32, 8, 1)` or `32`.
pub fn dimensions(text: &str) -> Option<[u32; 3]> {
    let inner = text.trim_matches(['(', ')', '[', ']']);
    let mut parts = inner.split(['x', 'X', ',', '×', ' ']).filter(|part| !part.is_empty()).peekable();
    parts.peek()?;
    let mut size = [1; 3];
    for (axis, part) in size.iter_mut().zip(parts.by_ref()) {
        *axis = part.parse().ok()?;
    }
    parts.next().is_none().then_some(size)
}
