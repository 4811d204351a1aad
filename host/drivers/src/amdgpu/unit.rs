//! The units that the kernel reports in: each one's scale, and the raw values that are real readings.

#[derive(Clone, Copy, Debug)]
pub struct Unit {
    // A ratio, because multiplying by 0.001 is not exact where dividing by 1000 is.
    times: f64,
    per: f64,
    least: f64,
    most: f64,
}

const ANY: f64 = f64::MAX;

impl Unit {
    pub const COUNT: Self = Self::new(1.0, 1.0, 0.0, ANY);
    pub const SIZE: Self = Self::COUNT.nonzero();
    pub const FLAG: Self = Self::new(1.0, 1.0, 0.0, 1.0);
    pub const LANES: Self = Self::new(1.0, 1.0, 1.0, 32.0);
    pub const RPM: Self = Self::new(1.0, 1.0, 0.0, 65_534.0);
    pub const PERCENT: Self = Self::share_of(100.0);
    pub const CENTIPERCENT: Self = Self::share_of(10_000.0);
    pub const CELSIUS: Self = Self::new(1.0, 1.0, 1.0, 250.0);
    pub const CENTICELSIUS: Self = Self::new(1.0, 100.0, 1.0, 25_000.0);
    /// The bounds shut out absolute zero, which stands for "no limit", and the 511 °C of a dead sensor.
    pub const MILLICELSIUS: Self = Self::new(1.0, 1e3, -100_000.0, 250_000.0);
    pub const MILLIVOLTS: Self = Self::new(1.0, 1e3, 0.0, 65_534.0);
    /// The second die of an MI250 reports 0 W, since the first reports for both.
    pub const WATTS: Self = Self::new(1.0, 1.0, 1.0, 10_000.0);
    pub const MILLIWATTS: Self = Self::new(1.0, 1e3, 0.0, 1e7);
    pub const MICROWATTS: Self = Self::new(1.0, 1e6, 0.0, 4e9);
    pub const ENERGY_TICKS: Self = Self::new(1.0, 65_536.0, 1.0, ANY);
    pub const HERTZ: Self = Self::new(1.0, 1.0, 0.0, 2e10);
    pub const MEGAHERTZ: Self = Self::new(1e6, 1.0, 0.0, 20_000.0);
    pub const GIGA: Self = Self::new(1e9, 1.0, 1.0, ANY);
    /// No link is slower than 2.5 GT/s; a smaller number would be a PCIe generation.
    pub const DECIGIGATRANSFERS: Self = Self::new(1e8, 1.0, 25.0, ANY);
    pub const KIBIBYTES: Self = Self::new(1024.0, 1.0, 0.0, ANY);

    const fn new(times: f64, per: f64, least: f64, most: f64) -> Self {
        Self { times, per, least, most }
    }

    pub const fn share_of(whole: f64) -> Self {
        Self::new(1.0, whole, 0.0, whole)
    }

    pub const fn at_least(self, least: f64) -> Self {
        Self { least, ..self }
    }

    /// For a reading where 0 means that there is no sensor.
    pub const fn nonzero(self) -> Self {
        self.at_least(1.0)
    }

    /// The value in the base unit, unless it is no real reading.
    #[inline]
    pub fn convert(self, raw: f64) -> Option<f64> {
        (self.least..=self.most).contains(&raw).then(|| raw * self.times / self.per)
    }
}
