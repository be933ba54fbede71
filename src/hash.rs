//! The hash in stored file names and ids.

/// FNV-1a. Stored file names contain it, so it must never change.
pub fn stable_hash(text: &str) -> u32 {
    text.bytes().fold(0x811c_9dc5, |hash, byte| (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193))
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_hash_is_fnv_1a() {
        assert_eq!(super::stable_hash("foobar"), 0xbf9c_f968);
    }
}
