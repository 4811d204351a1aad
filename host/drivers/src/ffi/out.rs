//! Zeroed room for what a library writes. It is larger than any known layout, because those grow between versions.

#[repr(C, align(8))]
pub struct Out<const BYTES: usize = 512>([u8; BYTES]);

impl<const BYTES: usize> Out<BYTES> {
    pub fn new() -> Self {
        Self([0; BYTES])
    }

    pub fn copy_of(bytes: [u8; BYTES]) -> Self {
        Self(bytes)
    }

    fn at<const N: usize>(&self, offset: usize) -> [u8; N] {
        std::array::from_fn(|position| self.0[offset + position])
    }

    pub fn u8(&self, offset: usize) -> u8 {
        self.0[offset]
    }

    pub fn u16(&self, offset: usize) -> u16 {
        u16::from_ne_bytes(self.at(offset))
    }

    pub fn u32(&self, offset: usize) -> u32 {
        u32::from_ne_bytes(self.at(offset))
    }

    pub fn i32(&self, offset: usize) -> i32 {
        i32::from_ne_bytes(self.at(offset))
    }

    pub fn u64(&self, offset: usize) -> u64 {
        u64::from_ne_bytes(self.at(offset))
    }

    /// A character array, which need not end in a NUL. `None` if it is blank.
    pub fn text(&self, offset: usize, length: usize) -> Option<String> {
        let text = String::from_utf8_lossy(self.0[offset..offset + length].split(|&byte| byte == 0).next()?);
        Some(text.trim().to_owned()).filter(|text| !text.is_empty())
    }
}
