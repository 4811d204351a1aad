//! Durations and sizes as people type them, in the config, in sidecars and in flags.
//!
//! No error quotes the text, which may be a secret under the wrong key.

use bytesize::ByteSize;
use serde::{Deserialize, Deserializer};
use std::ops::Deref;
use std::str::FromStr;
use std::time::Duration;

/// These units are refused: no setting needs months or years, and `M` is easily typed for minutes.
const CALENDAR_UNITS: [&str; 8] = ["M", "month", "months", "y", "yr", "yrs", "year", "years"];
/// A size without a unit is refused below this, since someone who writes `64` does not mean 64 bytes.
const MIN_BARE_BYTES: u64 = 1 << 20;

/// A duration such as `10s`.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(try_from = "NumberOrText")]
pub struct Span(pub Duration);

/// A size such as `64MiB`.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(try_from = "NumberOrText")]
pub struct Size(pub ByteSize);

#[derive(Deserialize)]
#[serde(untagged, expecting = "expected a number and its unit, in quotes")]
enum NumberOrText {
    Number(u64),
    Text(String),
}

impl FromStr for Span {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        if text.split(|character: char| !character.is_alphabetic()).any(|unit| CALENDAR_UNITS.contains(&unit)) {
            return Err("months (M) and years (y) are not taken; write m for minutes, or d for days");
        }
        let parsed = humantime::parse_duration(text.trim());
        parsed.map(Self).map_err(|_| "expected a duration with its unit, such as 500ms, 10s, 5m, 2h or 7d")
    }
}

impl FromStr for Size {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let lacks_unit = |bytes: f64| bytes != 0.0 && bytes < MIN_BARE_BYTES as f64;
        if text.trim().parse().is_ok_and(lacks_unit) {
            return Err("without a unit this would be bytes; write one, as in \"64MiB\"");
        }
        text.trim().parse().map(Self).map_err(|_| "expected a size with its unit, such as 64MiB or 2GiB")
    }
}

impl NumberOrText {
    fn parse<T: FromStr>(self) -> Result<T, T::Err> {
        match self {
            Self::Number(number) => number.to_string().parse(),
            Self::Text(text) => text.parse(),
        }
    }
}

impl TryFrom<NumberOrText> for Span {
    type Error = &'static str;

    fn try_from(value: NumberOrText) -> Result<Self, Self::Error> {
        value.parse()
    }
}

impl TryFrom<NumberOrText> for Size {
    type Error = &'static str;

    fn try_from(value: NumberOrText) -> Result<Self, Self::Error> {
        value.parse()
    }
}

impl Deref for Span {
    type Target = Duration;

    fn deref(&self) -> &Duration {
        &self.0
    }
}

impl From<Span> for Duration {
    fn from(span: Span) -> Self {
        span.0
    }
}

/// Reads a [`Span`] for a flag's `value_parser`.
pub fn parse_duration(text: &str) -> Result<Duration, &'static str> {
    text.parse::<Span>().map(Duration::from)
}

/// Reads a [`Span`] into a `Duration` or an optional one, for `deserialize_with`.
pub fn duration<'de, D: Deserializer<'de>, T: From<Duration>>(deserializer: D) -> Result<T, D::Error> {
    Span::deserialize(deserializer).map(|span| span.0.into())
}

/// Reads a [`Size`] into a `ByteSize` or an optional one, for `deserialize_with`.
pub fn size<'de, D: Deserializer<'de>, T: From<ByteSize>>(deserializer: D) -> Result<T, D::Error> {
    Size::deserialize(deserializer).map(|size| size.0.into())
}
