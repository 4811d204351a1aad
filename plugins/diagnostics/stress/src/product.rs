//! One matrix product on the device, which can be made and checked again and again.

use accelmon_sdk::compute::Argument::{Buffer, Uint32};
use accelmon_sdk::compute::{Pattern, Place, Result, Session, Span};
use std::time::Instant;

/// Every size is a multiple of the kernel's tile.
pub const TILE: u32 = 128;
/// Sums of this many products stay below 2^24, and so are exact.
pub const MAX_SIZE: u32 = 16_384;
const LARGEST_CHOSEN: u32 = 8192;
/// A product that takes this long keeps the device busy between calls. Doubling the size multiplies the time by eight,
/// so the chosen one still ends long before a driver's watchdog fires.
const LONG_ENOUGH_SECONDS: f64 = 0.03;

/// C has `m` rows and `n` columns, and each entry is a sum of `k` products.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Shape {
    pub m: u32,
    pub n: u32,
    pub k: u32,
}

pub struct Kernels<'a> {
    session: &'a Session,
    ids: [u32; 5],
}

pub struct Product<'a> {
    kernels: &'a Kernels<'a>,
    pub shape: Shape,
    /// A, B, C, the weighted sums of B's rows and of C's, and the tally.
    buffers: Vec<Span>,
}

/// How many rows of a product were wrong, and one of them.
pub struct Wrong {
    pub rows: u32,
    pub example: Option<u32>,
}

impl<'a> Kernels<'a> {
    pub fn build(session: &'a Session) -> Result<Self> {
        let names = ["generate", "weigh_b", "weigh_product", "multiply", "verify"].map(String::from);
        let built = session.build(include_str!("product.cl"), &names)?;
        Ok(Self { session, ids: std::array::from_fn(|position| built[position]) })
    }

    pub fn prepare(&self, shape: Shape) -> Result<Product<'_>> {
        let session = self.session;
        let [generate, weigh_b, weigh_product, ..] = self.ids;
        let Shape { m, n, k } = shape;
        let allocate = |words: u32| Span::allocate(session, Place::Device, u64::from(words) * 4);
        let buffers = [k * m, k * n, m * n, k, m, 2].into_iter().map(allocate).collect::<Result<Vec<_>>>()?;
        let [a, b, _, b_sums, sums] = std::array::from_fn(|position| Buffer(buffers[position].buffer));
        let a_seed = Uint32(Pattern::random().seed as u32);
        let b_seed = Uint32(Pattern::random().seed as u32);
        session.launch(generate, &[a_seed, a], &[k * m], &[])?;
        session.launch(generate, &[b_seed, b], &[k * n], &[])?;
        session.launch(weigh_b, &[b_seed, Uint32(n), b_sums], &[k], &[])?;
        session.launch(weigh_product, &[a_seed, Uint32(m), Uint32(k), b_sums, sums], &[m], &[])?;
        Ok(Product { kernels: self, shape, buffers })
    }

    /// The smallest square product that keeps this device busy, or the largest that fits.
    pub fn prepare_fitting(&self) -> Result<Product<'_>> {
        let limits = self.session.describe();
        let mut size = TILE;
        loop {
            let product = self.prepare(Shape { m: size, n: size, k: size })?;
            // The first launch may also compile.
            product.multiply()?;
            let began = Instant::now();
            product.multiply()?;
            size *= 2;
            let matrix_bytes = u64::from(size * size) * 4;
            let fits = matrix_bytes <= limits.largest_buffer.min(limits.device_memory / 4);
            if size > LARGEST_CHOSEN || !fits || began.elapsed().as_secs_f64() > LONG_ENOUGH_SECONDS {
                return Ok(product);
            }
        }
    }
}

impl Product<'_> {
    pub fn operations(&self) -> f64 {
        2.0 * f64::from(self.shape.m) * f64::from(self.shape.n) * f64::from(self.shape.k)
    }

    /// Gives the device's time.
    pub fn multiply(&self) -> Result<f64> {
        let Shape { m, n, k } = self.shape;
        let [.., multiply, _] = self.kernels.ids;
        let [a, b, c] = std::array::from_fn(|position| Buffer(self.buffers[position].buffer));
        let arguments = [Uint32(m), Uint32(n), Uint32(k), a, b, c];
        self.kernels.session.launch(multiply, &arguments, &[n / TILE * 256, m / TILE], &[256, 1])
    }

    /// Checks every entry of the last product.
    pub fn verify(&self) -> Result<Option<Wrong>> {
        let session = self.kernels.session;
        let [.., verify] = self.kernels.ids;
        let tally = self.buffers[5];
        let [_, _, c, _, sums] = std::array::from_fn(|position| Buffer(self.buffers[position].buffer));
        session.fill(tally, 0)?;
        session.launch(verify, &[Uint32(self.shape.n), c, sums, Buffer(tally.buffer)], &[self.shape.m * 64], &[64])?;
        let bytes = session.read(tally)?;
        let [right, wrong_row] = [0, 1].map(|word| u32::from_le_bytes(bytes.as_chunks().0[word]));
        let rows = self.shape.m.abs_diff(right);
        Ok((rows > 0).then_some(Wrong { rows, example: wrong_row.checked_sub(1) }))
    }
}

impl Drop for Product<'_> {
    fn drop(&mut self) {
        for span in &self.buffers {
            self.kernels.session.release(span.buffer).ok();
        }
    }
}
