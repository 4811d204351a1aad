//! Whom the devices are given to: schedulers' jobs and Kubernetes pods.

use crate::device_ids::DeviceIndexes;
use crate::{DeviceIndex, Node};
use serde::{Deserialize, Serialize};
use std::collections::BTreeSet;
use std::fmt;

/// A job or a container, with as much as is known of it.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(default)]
pub struct Owner {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub job: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub user: Option<String>,
    /// The scheduler's partition or queue.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub partition: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub namespace: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pod: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub container: Option<String>,
}

/// What the kubelet last said.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum Pods {
    #[default]
    NoKubelet,
    Known(BTreeSet<(DeviceIndex, Owner)>),
    /// There is a kubelet, and this is why it cannot be asked.
    Unknown(String),
}

/// The node keeps its own copies of these, so that a reader waits for neither the disk nor the kubelet.
#[derive(Default)]
pub(crate) struct Holdings {
    /// By device id, since a job may be resumed before its devices are found.
    pub jobs: Vec<(String, Owner)>,
    pub pods: Pods,
}

impl Node {
    /// Every owner of every device, in order of device. Users are left out unless the config shows them.
    pub fn owners(&self) -> BTreeSet<(DeviceIndex, Owner)> {
        let holdings = self.holdings.lock();
        let jobs = holdings.jobs.clone();
        let mut owners = match &holdings.pods {
            Pods::Known(pods) => pods.clone(),
            Pods::NoKubelet | Pods::Unknown(_) => BTreeSet::new(),
        };
        drop(holdings);
        let shows_users = self.settings().process_names_from.is_some();
        let indexes = DeviceIndexes::new(self);
        owners.extend(jobs.into_iter().filter_map(|(device, owner)| {
            Some((indexes.find(&device)?, Owner { user: owner.user.filter(|_| shows_users), ..owner }))
        }));
        owners
    }

    pub fn pods(&self) -> Pods {
        self.holdings.lock().pods.clone()
    }

    pub fn set_pods(&self, pods: Pods) {
        self.holdings.lock().pods = pods;
    }
}

impl Owner {
    /// What is known, under the names that plugins and the API use.
    pub fn facts(&self) -> impl Iterator<Item = (&'static str, &str)> {
        let Self { job, user, partition, namespace, pod, container } = self;
        let names = ["job", "user", "partition", "namespace", "pod", "container"];
        let values = [job, user, partition, namespace, pod, container];
        names
            .into_iter()
            .zip(values)
            .filter_map(|(name, value)| Some((name, value.as_deref().filter(|value| !value.is_empty())?)))
    }
}

impl fmt::Display for Owner {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self { job: Some(job), user: Some(user), .. } => write!(f, "job {job} ({user})"),
            Self { job: Some(job), .. } => write!(f, "job {job}"),
            _ => write!(f, "pod {}", self.facts().map(|(_, value)| value).collect::<Vec<_>>().join("/")),
        }
    }
}
