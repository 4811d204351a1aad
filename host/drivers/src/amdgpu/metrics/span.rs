//! Where some integers lie in a `gpu_metrics` table, and how to take them out.

#[derive(Clone, Copy, Debug)]
pub struct Span {
    offset: usize,
    /// In bytes: 1, 2, 4 or 8.
    width: usize,
    is_signed: bool,
    pub count: usize,
    /// Some tables repeat an array for each partition, this many bytes apart.
    partition_stride: Option<usize>,
}

const PARTITIONS: usize = 8;

impl Span {
    pub const fn new(offset: usize, width: usize) -> Self {
        Self { offset, width, is_signed: false, count: 1, partition_stride: None }
    }

    pub const fn times(self, count: usize) -> Self {
        Self { count, ..self }
    }

    pub const fn signed(self, is_signed: bool) -> Self {
        Self { is_signed, ..self }
    }

    pub const fn per_partition(self, stride: usize) -> Self {
        Self { partition_stride: Some(stride), ..self }
    }

    pub fn end(self) -> usize {
        self.offset + self.width * self.count
    }

    pub fn nth(self, position: usize) -> Self {
        Self { offset: self.offset + position * self.width, count: 1, ..self }
    }

    /// Of an array with one value per compute die, the part that belongs to a partition.
    pub fn of_partition(self, partition: usize, dies: usize) -> Option<Self> {
        match self.partition_stride {
            Some(stride) => Some(Self { offset: self.offset + partition * stride, partition_stride: None, ..self }),
            None => ((partition + 1) * dies <= self.count).then(|| self.nth(partition * dies).times(dies)),
        }
    }

    /// The values that are there: the kernel fills the rest with ones.
    pub fn values(self, table: &[u8]) -> impl Iterator<Item = u64> {
        let (repeats, stride) = self.partition_stride.map_or((1, 0), |stride| (PARTITIONS, stride));
        let all_ones = u64::MAX >> (64 - 8 * self.width);
        let most = if self.is_signed { all_ones >> 1 } else { all_ones - 1 };
        (0..repeats)
            .filter_map(move |repeat| table.get(self.offset + repeat * stride..self.end() + repeat * stride))
            .flat_map(move |array| array.chunks_exact(self.width))
            .map(|bytes| bytes.iter().rev().fold(0, |value, &byte| value << 8 | u64::from(byte)))
            .filter(move |&value| value <= most)
    }

    pub fn value(self, table: &[u8]) -> Option<u64> {
        self.values(table).next()
    }
}
