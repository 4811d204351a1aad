//! Settings that are checked as they are read.

use accelmon_core::FieldId;
use accelmon_core::field::FieldTable;
use accelmon_core::units::Span;
use accelmon_core::watch::MIN_PERIOD;
use anyhow::Context;
use serde::Deserialize;
use std::net::{SocketAddr, ToSocketAddrs};
use std::str::FromStr;
use std::time::Duration;

/// An address to listen on, or `off`.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(try_from = "String")]
pub struct Listen(pub Option<SocketAddr>);

impl FromStr for Listen {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if text.trim().eq_ignore_ascii_case("off") {
            return Ok(Self(None));
        }
        let address = text.trim().to_socket_addrs().ok().and_then(|addresses| addresses.min());
        // Text that looks like a URL is not quoted, since it may hold a secret.
        let shown = if text.contains(['/', '@', '=']) { "it".into() } else { format!("{text:?}") };
        address.map(|address| Self(Some(address))).ok_or(format!("{shown} is neither HOST:PORT nor \"off\""))
    }
}

impl TryFrom<String> for Listen {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(try_from = "Span")]
pub struct Period(pub Duration);

impl TryFrom<Span> for Period {
    type Error = String;

    fn try_from(period: Span) -> Result<Self, String> {
        (*period >= MIN_PERIOD).then_some(Self(*period)).ok_or(format!("the shortest period is {MIN_PERIOD:?}"))
    }
}

/// A field or family of the catalog. A derived field's period is set in its plugin's sidecar.
#[derive(Debug, Deserialize)]
#[serde(try_from = "String")]
pub struct HardwareFields(pub Vec<FieldId>);

impl TryFrom<String> for HardwareFields {
    type Error = anyhow::Error;

    fn try_from(name: String) -> anyhow::Result<Self> {
        FieldTable::default().select(&name).map(Self).context(format!("{name:?} is not a hardware field"))
    }
}

#[derive(Debug, Deserialize)]
#[serde(try_from = "usize")]
pub struct DemoDevices(pub usize);

impl TryFrom<usize> for DemoDevices {
    type Error = &'static str;

    fn try_from(count: usize) -> Result<Self, Self::Error> {
        (1..=1024).contains(&count).then_some(Self(count)).ok_or("the demo has from 1 to 1024 devices")
    }
}

/// The name of a driver in the table of vendors.
#[derive(Debug, Deserialize)]
#[serde(try_from = "String")]
pub struct DriverName(pub String);

impl TryFrom<String> for DriverName {
    type Error = String;

    fn try_from(word: String) -> Result<Self, String> {
        // Each vendor's main driver is listed before any of the others.
        let vendors = crate::parts().vendors;
        let main_drivers = vendors.iter().flat_map(|vendor| vendor.drivers.iter().take(1));
        let other_drivers = vendors.iter().flat_map(|vendor| vendor.drivers.iter().skip(1));
        let names: Vec<_> = main_drivers.chain(other_drivers).copied().collect();
        match names.iter().find(|name| name.eq_ignore_ascii_case(word.trim())) {
            Some(name) => Ok(Self((*name).into())),
            None => Err(format!("unknown variant, expected one of {}", names.join(", "))),
        }
    }
}

/// The values of `--amd-driver`, which overrides the key `amd_driver`.
#[derive(Clone, Copy, Debug, clap::ValueEnum, strum::Display)]
#[strum(serialize_all = "kebab-case")]
pub enum AmdDriver {
    Amdgpu,
    RocmSmi,
}
