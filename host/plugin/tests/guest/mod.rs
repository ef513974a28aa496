//! Builds test plugins from `partition.wat`, so that tests need no WASM target.

/// The instructions to put at each marked place, and the bytes at address 256.
#[derive(Clone, Copy, Default)]
pub struct Guest<'a> {
    pub configure: &'a str,
    pub misbehave: &'a str,
    pub cover: &'a str,
    pub data: &'a [u8],
}

impl Guest<'_> {
    pub fn text(self) -> String {
        let data: String = self.data.iter().map(|byte| format!("\\{byte:02x}")).collect();
        include_str!("partition.wat")
            .replace("CONFIGURE", self.configure)
            .replace("(then MISBEHAVE)", &format!("(then {})", self.misbehave))
            .replace("COVER", self.cover)
            .replace("DATA", &data)
    }

    pub fn bytes(self) -> Vec<u8> {
        wat::parse_str(self.text()).unwrap()
    }
}

/// Instructions that write 32-bit words from `address` on.
pub fn store(address: usize, words: &[u32]) -> String {
    let store = |(index, word)| format!("(i32.store (i32.const {}) (i32.const {word}))", address + 4 * index);
    words.iter().enumerate().map(store).collect()
}
