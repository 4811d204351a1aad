//! Lists of devices as users type them: `0,2-4`.

use accelmon_core::DeviceIndex;
use anyhow::{Context, ensure};
use serde::{Deserialize, Serialize};
use std::collections::BTreeSet;
use std::str::FromStr;

/// No node lists more, so a longer range is a mistake.
const INDEX_LIMIT: u32 = 4096;

/// `None` stands for `all`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct DeviceList(pub Option<Vec<DeviceIndex>>);

impl FromStr for DeviceList {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> anyhow::Result<Self> {
        if text.trim().eq_ignore_ascii_case("all") {
            return Ok(Self(None));
        }
        if text.trim().eq_ignore_ascii_case("none") {
            return Ok(Self(Some(Vec::new())));
        }
        let mut ranges = Vec::new();
        for item in text.split(',') {
            let (first, last) = item.split_once('-').unwrap_or((item, item));
            let ends = first.trim().parse::<u32>().ok().zip(last.trim().parse::<u32>().ok());
            let (first, last) =
                ends.with_context(|| format!("{item:?} is not a device; write a list such as 0,2-4"))?;
            ensure!(first <= last, "the range {first}-{last} runs backwards");
            ensure!(last < INDEX_LIMIT, "there is no device {last}");
            ranges.push((first, last));
        }
        // Each range starts where the earlier ones ended, so that many overlapping ranges cost no more than one.
        ranges.sort_unstable();
        let mut indexes = BTreeSet::new();
        for (first, last) in ranges {
            let highest_so_far = indexes.last().copied().unwrap_or(0);
            indexes.extend(first.max(highest_so_far)..=last);
        }
        Ok(Self(Some(indexes.into_iter().map(DeviceIndex).collect())))
    }
}

impl TryFrom<String> for DeviceList {
    type Error = anyhow::Error;

    fn try_from(text: String) -> anyhow::Result<Self> {
        text.parse()
    }
}

impl From<DeviceList> for String {
    fn from(list: DeviceList) -> String {
        list.to_string()
    }
}

impl std::fmt::Display for DeviceList {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match &self.0 {
            None => f.write_str("all"),
            Some(indexes) if indexes.is_empty() => f.write_str("none"),
            Some(indexes) => f.write_str(&indexes.iter().map(DeviceIndex::to_string).collect::<Vec<_>>().join(",")),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ranges_include_both_ends() {
        assert_eq!(" 7, 2 - 4,0,3".parse::<DeviceList>().unwrap().to_string(), "0,2,3,4,7");
        assert_eq!("ALL".parse::<DeviceList>().unwrap(), DeviceList(None));
        for bad in ["", "1,", "4-2", "-1", "gpu0", "0-4294967295"] {
            assert!(bad.parse::<DeviceList>().is_err(), "{bad}");
        }
    }
}
