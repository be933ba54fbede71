//! Numbers a capture's streams, whatever its tool calls them.

use rustc_hash::FxHashMap;

#[derive(Default)]
pub struct Streams(FxHashMap<String, u16>);

impl Streams {
    /// Numbers start at 1. A launch gets 0 if it names no stream, or if the numbers have run out.
    pub fn number(&mut self, name: &str) -> u16 {
        if name.is_empty() {
            return 0;
        }
        if let Some(&number) = self.0.get(name) {
            return number;
        }
        let Ok(next) = u16::try_from(self.0.len() + 1) else { return 0 };
        self.0.insert(name.to_owned(), next);
        next
    }
}
