//! Names that are safe in a path.

use crate::hash::stable_hash;

/// A name that is safe as one part of a path. Where it had to change, a hash keeps it distinct.
pub fn file_stem(name: &str) -> String {
    const MAX_BYTES: usize = 100;
    let safe = |letter: char| letter.is_alphanumeric() || "-_.=".contains(letter);
    let words: Vec<_> = name.split(|letter| !safe(letter)).filter(|word| !word.is_empty()).collect();
    let joined = words.join("_");
    let stem = joined.trim_start_matches(['.', '-']);
    let stem = &stem[..stem.floor_char_boundary(MAX_BYTES)];
    if stem == name && !name.is_empty() { stem.to_owned() } else { format!("{stem}_{:08x}", stable_hash(name)) }
}

#[cfg(test)]
mod tests {
    use super::file_stem;

    /// Baselines are found by these names.
    #[test]
    fn file_names_are_safe_and_never_change() {
        assert_eq!(file_stem("transpose"), "transpose");
        assert_eq!(file_stem("转置.v2"), "转置.v2");
        assert_eq!(file_stem("transpose[n=1024]"), "transpose_n=1024_bd499d76");
        assert_eq!(file_stem("../up"), "_up_b3c48bfb");
        assert_ne!(file_stem("a/b"), file_stem("a b"));
        assert!(file_stem(&"长".repeat(500)).len() < 120);
    }
}
