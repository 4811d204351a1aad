//! Which test a client means by a number. RDC has had several numberings, and requests do not say which they use.

use super::ClientKind;
use serde::Deserialize;

const PROCESS: &str = "compute-process";
const TOPOLOGY: &str = "topology";
const PARAMETERS: &str = "parameters";
const QUEUE: &str = "compute-queue";
const SYS_MEM: &str = "sys-mem";
const SDMA: &str = "sdma-queue";
const VRAM: &str = "vram";
pub const STRESS: &str = "stress";

/// The plugins for RDC's tests in rdcd's order, each with the level that it joins.
pub const STANDARD_TESTS: [(&str, u8); 8] =
    [(PROCESS, 1), (TOPOLOGY, 1), (PARAMETERS, 1), (QUEUE, 1), (SYS_MEM, 1), (SDMA, 2), (VRAM, 2), (STRESS, 2)];

/// The setting that names one numbering for every client.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
pub enum TestNumbers {
    #[serde(rename = "proto")]
    Proto,
    #[serde(rename = "proto-7.0")]
    Proto7,
    #[serde(rename = "6.1")]
    Library6,
    #[serde(rename = "7.0")]
    Library7,
}

pub struct Numbering {
    /// The test for each number.
    tests: &'static [&'static str],
    /// The numbers below this may appear in the results of a level.
    reported: usize,
    /// The numbers that ask for the long form of a test, which runs at level 3.
    long: std::ops::Range<usize>,
    /// How many devices' results the client holds for one test.
    pub devices: usize,
}

const PROTO: Numbering = Numbering {
    tests: &[PROCESS, SDMA, QUEUE, VRAM, SYS_MEM, TOPOLOGY, STRESS, PARAMETERS],
    reported: 8,
    long: 0..0,
    devices: usize::MAX,
};
const PROTO_7: Numbering = Numbering {
    tests: &[PROCESS, SDMA, QUEUE, VRAM, SYS_MEM, TOPOLOGY, PARAMETERS, STRESS, VRAM, SDMA, STRESS],
    ..PROTO
};
const LIBRARY_6: Numbering =
    Numbering { tests: &[PROCESS, QUEUE, SYS_MEM, TOPOLOGY, STRESS, PARAMETERS], reported: 6, long: 0..0, devices: 16 };
const LIBRARY_7: Numbering = Numbering {
    tests: &[
        PROCESS, QUEUE, SYS_MEM, TOPOLOGY, PARAMETERS, STRESS, VRAM, SDMA, STRESS, STRESS, VRAM, SDMA, STRESS, STRESS,
    ],
    reported: 8,
    long: 9..13,
    devices: 128,
};
/// For RDC's library when its version is unknown: 7.0's numbers, with results that fit every version's arrays.
///
/// Number 5 is `parameters` in 6.1 and `stress` in 7.0, and the harmless one is the safer guess.
const ANY_LIBRARY: Numbering = Numbering {
    tests: &[
        PROCESS, QUEUE, SYS_MEM, TOPOLOGY, PARAMETERS, PARAMETERS, VRAM, SDMA, STRESS, STRESS, VRAM, SDMA, STRESS,
        STRESS,
    ],
    reported: 5,
    devices: LIBRARY_6.devices,
    ..LIBRARY_7
};

impl Numbering {
    pub(super) fn new(setting: Option<TestNumbers>, client: ClientKind) -> Self {
        match (setting, client) {
            (Some(TestNumbers::Proto), _) | (None, ClientKind::Generated) => PROTO,
            (Some(TestNumbers::Proto7), _) => PROTO_7,
            (Some(TestNumbers::Library6), _) => LIBRARY_6,
            (Some(TestNumbers::Library7), _) => LIBRARY_7,
            (None, ClientKind::Library) => ANY_LIBRARY,
        }
    }

    /// The test that a number asks for, and the level to run it at.
    pub fn test(&self, number: i32) -> Option<(&'static str, u8)> {
        let name = *self.tests.get(number as usize)?;
        let (_, level) = STANDARD_TESTS.into_iter().find(|&(test, _)| test == name)?;
        Some((name, if self.long.contains(&(number as usize)) { 3 } else { level }))
    }

    /// The number that a test's result goes under: its own, or that of the nearest test that has one.
    pub fn number(&self, test: &str) -> i32 {
        match self.tests[..self.reported].iter().position(|&known| known == test) {
            Some(number) => number as i32,
            None => self.number(match test {
                SDMA | STRESS => QUEUE,
                VRAM => SYS_MEM,
                _ => PARAMETERS,
            }),
        }
    }
}
